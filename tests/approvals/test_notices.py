import email
import email.policy
import runpy
import socketserver
import threading
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from apps.approvals.models import Notice
from apps.approvals.notices import send_due
from apps.core.links import remember_served_at
from apps.core.mail import MAX_ATTEMPTS
from niadra_console.settings import mail as mail_settings
from tests.approvals.diffs import approve, edit, page_of, path_of, propose


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"MAIL") and self.server.busy:
                self.wfile.write(b"451 later\r\n")
                continue
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


@pytest.fixture
def smtp(world, settings):
    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
        server.received, server.busy = [], False
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = server.server_address
        settings.EMAIL_USE_TLS = settings.EMAIL_USE_SSL = False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_those_who_can_decide_are_told_once_and_the_author_hears_back(world, smtp):
    author, reviewer = world.person("integration"), world.person("security")
    world.person("security", space=world.production)
    proposal = edit(world.api(author), world.space, kept_days=60)
    assert smtp.received == []
    send_due()
    send_due()
    assert sorted(mail["To"] for mail in smtp.received) == [world.admin.email, reviewer.email]
    text = smtp.received[0].get_content()
    assert "Kept turns stay: 30 days → 60 days" in text
    assert page_of(proposal, world.space) in text
    assert "Because" not in text

    world.api(reviewer).post(path_of(proposal, "reject"))
    send_due()
    assert [(mail["To"], mail["Subject"]) for mail in smtp.received[2:]] == [
        (author.email, "[acme-sandbox] Recording: your change was rejected")
    ]


def test_mail_is_in_the_readers_language_and_links_to_the_address_that_is_served(world, smtp):
    author = world.person("integration")
    world.pages(author).get("/account/tokens/", headers={"Accept-Language": "pt-BR"})
    remember_served_at("http://127.0.0.1:8123")
    edit(world.api(author), world.space)
    assert not Notice.objects.exists()
    proposal = edit(world.api(author), world.space, kept_days=60)
    world.api().post(path_of(proposal, "comments"), {"text": "A private remark"})
    send_due()
    mails = {mail["To"]: mail for mail in smtp.received}
    assert "waits for your approval" in mails[world.admin.email]["Subject"]
    assert "Gravação" in mails[author.email]["Subject"]
    text = mails[author.email].get_content()
    assert "30 dias → 60 dias" in text
    assert f"http://127.0.0.1:8123{page_of(proposal, world.space)}" in text
    assert "private remark" not in text


def test_a_webhook_address_is_not_mailed(world, smtp):
    endpoint = {"endpoint_id": "chat", "url": "https://chat.example.com/t0ken", "event_types": ["*"]}
    propose(world.api(world.person("integration")), world.space, "webhook-endpoints", [endpoint])
    send_due()
    (mail,) = smtp.received
    assert "Webhook “chat”, address" in mail.get_content()
    assert "t0ken" not in mail.get_content()


def test_nobody_hears_of_a_change_that_its_author_approves_at_once(world, smtp, time_machine):
    author = world.api(world.person("integration"))
    proposal = edit(author, world.space, content_mode="hash_only")
    send_due()
    approve(author, proposal)
    time_machine.move_to(timezone.now() + timedelta(minutes=6))
    send_due()
    assert (smtp.received, Notice.objects.count()) == ([], 0)


@pytest.mark.parametrize(("failures", "delivered"), [(2, 1), (MAX_ATTEMPTS, 0)])
def test_a_failed_mail_is_tried_again_but_not_for_ever(world, smtp, time_machine, failures, delivered):
    edit(world.api(world.person("integration")), world.space, kept_days=60)
    for attempt in range(failures + 1):
        smtp.busy = attempt < failures
        send_due()
        time_machine.move_to(timezone.now() + timedelta(days=1))
    assert (len(smtp.received), Notice.objects.count()) == (delivered, 0)


def test_nothing_is_queued_without_smtp(world, settings):
    settings.EMAIL_HOST = ""
    edit(world.api(world.person("integration")), world.space, kept_days=60)
    assert not Notice.objects.exists()


def test_settings_encrypt_unless_told_not_to_and_name_a_wrong_variable(monkeypatch):
    def read(security="", port=""):
        monkeypatch.setenv("NIADRA_SMTP_SECURITY", security)
        monkeypatch.setenv("NIADRA_SMTP_PORT", port)
        found = runpy.run_path(mail_settings.__file__)
        return found["EMAIL_PORT"], found["EMAIL_USE_TLS"], found["EMAIL_USE_SSL"]

    assert [read(), read("tls"), read("none", "2525")] == [
        (587, True, False),
        (465, False, True),
        (2525, False, False),
    ]
    with pytest.raises(ImproperlyConfigured, match="NIADRA_SMTP_SECURITY"):
        read("ssl")
    with pytest.raises(ImproperlyConfigured, match="NIADRA_SMTP_PORT"):
        read(port="smtp")
