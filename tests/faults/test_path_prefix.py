"""The console under a path of another site, behind nginx with TLS and the configuration that the manual gives."""

import html
import os
import re
import shutil
import socket
import ssl
import subprocess
from ipaddress import ip_address
from urllib.parse import urljoin, urlsplit

import httpx
import pyotp
import pytest
from cryptography import x509

from tests.support.certificates import write_self_signed
from tests.support.installation import free_port, wait_for
from tests.support.records import turn
from tests.support.schema import ROOT

pytestmark = pytest.mark.one_database

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};
        location / {{ return 418; }}
        {location}
    }}
}}
"""
PASSWORD = "a new and longer password"


def start_nginx(installation, port, upstream):
    """Returns a TLS context that trusts it."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("needs nginx")
    folder = installation.folder
    pem = write_self_signed(folder / "nginx.pem", x509.IPAddress(ip_address("127.0.0.1")))
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)[1]
    (folder / "nginx.conf").write_text(
        CONFIGURATION.format(port=port, pem=pem, location=location.replace(":8000", f":{upstream}"))
    )
    nginx = subprocess.Popen(
        [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], start_new_session=True
    )
    installation.processes.append(nginx)

    def listens():
        assert nginx.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listens)
    return ssl.create_default_context(cafile=pem)


def submit(browser, page, **fields):
    hidden = dict(re.findall(r'type="hidden"\s+name="(\w+)"\s+value="([^"]*)"', page.text))
    origin = f"https://{page.url.netloc.decode()}"
    return browser.post(page.url, data=hidden | fields, headers={"Origin": origin}).raise_for_status()


def addresses_in(page):
    found = re.findall(r'\b(?:href|src|action|hx-get|hx-post|data-loads)="([^"#]+)', page.text)
    return {urljoin(str(page.url), html.unescape(address)) for address in found}


def test_agents_and_people_work_under_a_path_prefix(installation):
    port, upstream = free_port(), free_port()
    public = installation.env["NIADRA_PUBLIC_URL"] = f"https://127.0.0.1:{port}/niadra"
    trust = start_nginx(installation, port, upstream)
    installation.serve("--no-jobs", "--workers", "1", port=upstream)
    key = installation.start_recording()
    records = [turn(), turn()]
    with httpx.Client(
        base_url=public, verify=trust, headers={"Authorization": f"Bearer {key}"}, timeout=90
    ) as agent:
        assert agent.post("/v1/turns", json={"turns": records}).json()["accepted"] == 2
        assert agent.get("/readyz").status_code == 200

    invitation = re.search(r"https://\S+", installation.run("recover", "admin@example.com").stdout)[0]
    with httpx.Client(verify=trust, follow_redirects=True, timeout=90) as browser:
        # The site around it is also written with Django.
        for name in ("sessionid", "csrftoken"):
            browser.cookies.set(name, "of-the-other-site", "127.0.0.1")
        page = submit(browser, browser.get(invitation), password=PASSWORD, password_again=PASSWORD)
        secret = re.search(r"\b[A-Z2-7]{32}\b", page.text)[0]
        submit(browser, page, code=pyotp.TOTP(secret).now())

        assert browser.get(public).status_code == 200
        assert {cookie.path for cookie in browser.cookies.jar if cookie.name.startswith("niadra")} == {
            "/niadra"
        }
        one_turn = browser.get(f"{public}/s/acme-sandbox/turns/{records[0]['turn_id']}/").raise_for_status()
        for address in addresses_in(one_turn) | addresses_in(browser.get(f"{public}/no-such-page/")):
            assert address.startswith(f"{public}/")
            page = browser.get(address)
            assert page.status_code in (200, 405), address
            if "text/html" in page.headers.get("Content-Type", ""):
                own = [one for one in addresses_in(page) if urlsplit(one).port == port]
                assert [one for one in own if not one.startswith(f"{public}/")] == []
