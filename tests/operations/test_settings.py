import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from niadra_console import environment
from niadra_console.settings import mail


def test_public_url_in_capitals_still_counts_as_https(monkeypatch):
    monkeypatch.setenv("NIADRA_PUBLIC_URL", "HTTPS://Console.Example.com:8443/")
    assert environment.public_url() == "https://console.example.com:8443"


@pytest.mark.parametrize(
    "rest", ["[bad", "a.example:x", "a.example?x=1", "a.example#x", "u:p@a.example", "a/b"]
)
def test_public_url_that_no_link_could_start_with_is_refused(monkeypatch, rest):
    monkeypatch.setenv("NIADRA_PUBLIC_URL", f"https://{rest}")
    with pytest.raises(ImproperlyConfigured, match="NIADRA_PUBLIC_URL"):
        environment.public_url()


def test_master_key_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "master.key").mkdir()
    with pytest.raises(ImproperlyConfigured, match=r"master\.key: Is a directory"):
        environment.master_key(tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [("NIADRA_SMTP_PASSWORD", ""), ("NIADRA_SMTP_PASSWORD", "senhã"), ("NIADRA_MAIL_FROM", "Console <")],
)
def test_mail_settings_that_could_never_send_are_refused(monkeypatch, name, value):
    for part in ("HOST", "USER", "PASSWORD"):
        monkeypatch.setenv(f"NIADRA_SMTP_{part}", "localhost")
    monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=name):
        runpy.run_path(mail.__file__)
