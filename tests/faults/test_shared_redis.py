"""Redis as operators really have it: shared with another application, or behind TLS."""

from ipaddress import ip_address

import pytest
import redis
from celery import Celery
from cryptography import x509
from django.core.management import CommandError

from apps.operations.management.broker import refuse_unusable_broker
from niadra_console import environment
from tests.support.certificates import write_self_signed
from tests.support.installation import free_port, wait_for

pytestmark = pytest.mark.one_database

LOOPBACK = x509.IPAddress(ip_address("127.0.0.1"))


def listening(port):
    def answers():
        try:
            return redis.Redis("127.0.0.1", port, retry=None).ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    wait_for(answers)


def start_tls_redis(installation, name):
    """Returns its URL, its certificate, and a client of a second, plain port."""
    plain, port = free_port(), free_port()
    pem = str(write_self_signed(installation.folder / "redis.pem", name))
    installation.start_redis(
        *(plain, "--tls-port", str(port), "--tls-cert-file", pem, "--tls-key-file", pem),
        *("--tls-auth-clients", "no", "--requirepass", "canary-password"),
    )
    listening(plain)
    observer = redis.Redis("127.0.0.1", plain, password="canary-password")
    return f"rediss://:canary-password@127.0.0.1:{port}/0", pem, observer


@pytest.fixture
def start_with(monkeypatch):
    def check(url):
        monkeypatch.setenv("REDIS_URL", url)
        app = Celery(broker=environment.broker_url(), set_as_current=False)
        monkeypatch.setattr("apps.operations.management.broker.app", app)
        refuse_unusable_broker()

    return check


def test_jobs_run_over_tls_and_leave_another_applications_tasks_alone(installation):
    url, pem, observer = start_tls_redis(installation, LOOPBACK)
    plain_url = f"redis://:canary-password@127.0.0.1:{observer.get_connection_kwargs()['port']}/0"
    with Celery("billing", broker=plain_url, set_as_current=False) as other:
        other.send_task("billing.charge", args=["canary-task"])
    theirs, waiting = set(observer.keys()), observer.lrange("celery", 0, -1)

    # The other application's variables are in the same environment.
    installation.env |= {"REDIS_URL": f"{url}?ssl_ca_certs={pem}", "CELERY_BROKER_URL": "memory://localhost"}
    installation.serve("--workers", "1")
    wait_for(lambda: installation.ask("SELECT name FROM core_jobrun"))

    assert len(waiting) == 1
    assert observer.lrange("celery", 0, -1) == waiting
    ours = set(observer.keys()) - theirs
    assert ours
    assert all(key.startswith(b"niadra-console:") for key in ours)
    assert "canary" not in installation.log.read_text()

    refused = installation.run("worker", check=False, REDIS_URL=url)
    assert (refused.returncode, "Traceback" in refused.stderr) == (1, False)
    assert "ssl_ca_certs" in refused.stderr


@pytest.mark.parametrize(
    ("name", "query"), [(LOOPBACK, ""), (x509.DNSName("other.example"), "?ssl_ca_certs={pem}")]
)
def test_password_is_not_sent_to_a_server_with_the_wrong_certificate(installation, start_with, name, query):
    url, pem, observer = start_tls_redis(installation, name)
    observer.config_resetstat()
    with pytest.raises(CommandError, match=r"certificate .* is not trusted"):
        start_with(url + query.format(pem=pem))
    assert not {"cmdstat_auth", "cmdstat_hello"} & set(observer.info("commandstats"))


def test_url_that_can_never_work_is_refused_but_a_redis_that_is_down_is_waited_for(installation, start_with):
    url, pem, _observer = start_tls_redis(installation, LOOPBACK)
    trusting = f"{url}?ssl_ca_certs={pem}"
    for wrong, cause in [
        (trusting.replace("canary-password", "canary-wrong"), "password"),
        (f"{trusting}.missing", "Cannot read"),
        (f"{trusting}&ssl_cert_reqs=yes", "not valid"),
        (trusting.replace("/0?", "/canary?"), "not valid"),
        ("redis://127.0.0.1:canary/0", "not valid"),
    ]:
        with pytest.raises(CommandError, match=cause) as refusal:
            start_with(wrong)
        assert "canary" not in str(refusal.value)
    start_with(trusting)
    start_with(f"redis://127.0.0.1:{free_port()}")
