import json
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from apps.core.jobs import _noted
from apps.evidence.tasks import seal
from apps.operations.health import jobs_have_stopped
from apps.privacy.tasks import retain
from tests.support.records import turn


def run_jobs(*jobs):
    _noted.clear()
    for job in jobs:
        job()


def test_metrics_need_their_token_and_count_what_happened(world, client, settings):
    assert client.get("/metrics").status_code == 404
    settings.METRICS_TOKEN = "metrics-token"
    assert client.get("/metrics", headers={"Authorization": "Bearer other"}).status_code == 401
    world.agent.send(turn(), turn(), turn(turn_id="not an id"))
    with time_machine.travel(timezone.now() + timedelta(days=1), tick=False) as clock:
        run_jobs(retain, seal)
        clock.shift(90)
        text = client.get("/metrics", headers={"Authorization": "Bearer metrics-token"}).text
    samples = {}
    for family in text_string_to_metric_families(text):
        samples |= {(sample.name, sample.labels.get("job")): sample.value for sample in family.samples}
    assert samples["niadra_turns_total", None] == 2
    assert samples["niadra_refusals_total", None] == 1
    assert samples["niadra_job_age_seconds", "privacy.retain"] == 90
    assert 0 < samples["niadra_seal_age_seconds", None] <= 86_490


def test_jobs_count_as_stopped_when_silent_or_when_one_keeps_failing(world):
    with time_machine.travel(timezone.now(), tick=False) as clock:
        run_jobs(retain, seal)
        assert not jobs_have_stopped()
        clock.shift(timedelta(hours=2))
        assert jobs_have_stopped()
        run_jobs(retain)
        assert jobs_have_stopped()
        pages = world.pages()
        assert "Background jobs have stopped" in pages.get("/s/acme-sandbox/turns/").text
        run_jobs(seal)
        assert "Background jobs have stopped" not in pages.get("/s/acme-sandbox/turns/").text


@pytest.mark.one_database
def test_settings_behind_tls_pass_the_deploy_check_and_never_redirect_the_api(installation):
    installation.serve("--no-jobs")
    key, port = installation.start_recording(), installation.url.rpartition(":")[2]
    direct = installation.client(key)
    installation.kill(installation.processes[0])
    installation.env["NIADRA_PUBLIC_URL"] = "https://console.example.com"
    assert "no issues" in installation.run("check", "--deploy", "--fail-level", "WARNING").stdout

    installation.serve("--no-jobs", port=port)
    assert direct.post("/v1/turns", json={"turns": [turn()]}).status_code == 200
    assert direct.get("/readyz").status_code == 200
    assert direct.get("/account/login/").headers["Location"] == "https://console.example.com/account/login/"
    page = direct.get(
        "/account/login/", headers={"X-Forwarded-Proto": "https", "Host": "console.example.com"}
    )
    assert "Secure" in page.headers["Set-Cookie"]
    assert "max-age" in page.headers["Strict-Transport-Security"]


def test_log_line_has_the_request_id_and_no_data(world, monkeypatch, caplog):
    from apps.core.logs import JsonFormatter

    def broken(_tally):
        raise ValueError("canary")

    caplog.handler.setFormatter(JsonFormatter())
    monkeypatch.setattr("apps.turns.storage.totals.Tally.save", broken)
    world.agent.post("/v1/turns", {"turns": [turn()]}, X_Request_Id="request-1")
    first = json.loads(caplog.text.splitlines()[0])
    assert (first["request_id"], first["exception"]) == ("request-1", "ValueError")
    assert "canary" not in caplog.text
