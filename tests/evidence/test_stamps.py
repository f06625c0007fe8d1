"""Time stamps from a real `openssl ts`. It tells the real time, so a late day is one that the test puts in the past."""

import base64
import io
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from cryptography.hazmat.primitives.serialization import Encoding
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command

from apps.core.crypto.signing import public_key
from apps.evidence import offline
from apps.evidence.cases.export import signed_archive
from apps.evidence.models import Seal, Stamp, StampOutage
from apps.evidence.sealing import seal_all
from apps.evidence.stamping import stamp_seals
from niadra_console import environment
from tests.evidence.test_case_files import unpack
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.evidence import breaks_in, case_file
from tests.support.records import turn
from tests.support.stamping_authority import Authority
from tests.support.tampering import guards_off
from tests.support.world import World


@pytest.fixture
def authority(settings, tmp_path):
    authority = Authority(tmp_path / "authority")
    with authority.serving() as url:
        settings.TSA_URL, settings.TSA_CERTIFICATES = url, [authority.root]
        yield authority


@pytest.fixture
def day(history):
    history.keep("a")
    return history.end_day()


def verify(**options):
    call_command("verify", stdout=(out := io.StringIO()), **options)
    return out.getvalue()


def check_case(data, tmp_path, capsys, *options):
    (tmp_path / "case.zip").write_bytes(data)
    status = offline.main([str(tmp_path / "case.zip"), "--public-key", public_key(), *map(str, options)])
    return status, capsys.readouterr().out


def test_nothing_is_sent_unless_an_authority_is_named(world, day, authority, settings):
    settings.TSA_URL, settings.TSA_CERTIFICATES = "", []
    assert stamp_seals() == 0 and not authority.queries
    assert "No time-stamping authority is configured" in verify()
    assert "No time-stamping authority" in world.pages().get(f"/s/{world.space.slug}/audit/seals/").text


def test_each_seal_is_stamped_once_and_openssl_agrees(world, day, authority):
    assert "It has NO time stamp" in verify() and "Everything verifies" not in verify()
    call_command("seal", stdout=io.StringIO())
    assert stamp_seals() == 0 and len(authority.queries) == Seal.objects.count()
    assert "Everything verifies" in verify()
    answer = world.api().get("/v1/receipts/verify", day=day).json()
    assert (answer["stamp"]["state"], answer["stamp"]["authority"]) == ("on_time", "CN=Test stamps")

    seal = world.api().get("/v1/seals").json()["items"][0]
    (authority.folder / "seal.tsr").write_bytes(base64.b64decode(seal["stamp"]))
    checked = authority.openssl("-verify", "-digest", seal["hash"], "-in", "seal.tsr", "-CAfile", "root.pem")
    assert b"Verification: OK" in checked
    assert all(len(query) < 100 for query in authority.queries)


def test_no_bad_answer_is_stored_and_the_next_run_tries_again(world, day, authority, settings, tmp_path):
    stranger, pages = Authority(tmp_path / "stranger"), world.pages()

    def for_other(*options):
        return lambda _query: authority.reply(authority.openssl("-query", "-cert", *options))

    newest = Seal.objects.order_by("-day", "id").first()
    for answer, cause in [
        (lambda _query: (503, b""), "HTTP status 503"),
        (lambda _query: (200, b"<html>Sign in</html>"), "not a time stamp"),
        (lambda _query: (200, b""), "not a time stamp"),
        (lambda query: (200, authority.reply(query)[1][:-9]), "not a time stamp"),
        (for_other("-sha1", "-digest", "ab" * 20), "refused the request"),
        (for_other("-sha256", "-digest", newest.hash), "Nonce mismatch"),
        (stranger.reply, "does not verify"),
    ]:
        authority.answer = answer
        assert stamp_seals() == 0 and cause in StampOutage.objects.get().cause
    page = pages.get(f"/s/{world.space.slug}/audit/").text
    assert "no time stamp yet" in page and "does not verify" in page

    with stranger.serving() as closed_again:
        url, settings.TSA_URL = settings.TSA_URL, closed_again.replace("//", "//user:hunter2@")
    with pytest.raises(CommandError, match="could not be reached") as failure:
        call_command("seal", stdout=io.StringIO())
    assert "hunter2" not in str(failure.value) and not Stamp.objects.exists()

    settings.TSA_URL, authority.answer = url, authority.reply
    assert stamp_seals(most=None) == Seal.objects.count() and not StampOutage.objects.exists()
    assert "no time stamp yet" not in pages.get(f"/s/{world.space.slug}/audit/").text


def test_stamp_that_is_moved_changed_or_from_a_stranger_is_a_break(world, day, authority, settings, tmp_path):
    stamp_seals(most=None)
    own = Stamp.objects.filter(chain_id=world.space.id, day=day)
    genuine, stranger = bytes(own.get().answer), Authority(tmp_path / "stranger")
    digest = Seal.objects.get(chain_id=world.space.id, day=day).hash
    year = genuine.index(b"\x18\x0f20") + 4
    for false in (
        Stamp.objects.get(chain_id=world.production.id, day=day).answer,
        genuine[:year] + b"01" + genuine[year + 2 :],
        stranger.reply(stranger.openssl("-query", "-cert", "-digest", digest))[1],
        b"",
    ):
        with guards_off():
            own.update(answer=false)
        assert breaks_in(world.space.id) == {("stamp_invalid", "Seal")}


def test_case_file_carries_its_stamps_to_someone_with_no_console(world, day, authority, tmp_path, capsys):
    trusting = ("--tsa-certificates", authority.root_file)
    unstamped = case_file(world)
    stamp_seals(most=None)
    data = case_file(world)
    assert "by CN=Test stamps" in unpack(data)["summary.html"].decode()

    status, said = check_case(data, tmp_path, capsys)
    assert status == 0 and "was NOT checked" in said and "Stamped" not in said
    command = [
        sys.executable,
        "manage.py",
        "verify-case",
        tmp_path / "case.zip",
        "--public-key",
        public_key(),
    ]
    done = subprocess.run([*command, *trusting, "--require-stamps"], capture_output=True, text=True)
    assert done.returncode == 0 and f"Seal of {day}: Stamped on" in done.stdout

    stranger = Authority(tmp_path / "stranger")
    assert check_case(data, tmp_path, capsys, "--tsa-certificates", stranger.root_file)[0] == 1
    status, said = check_case(unstamped, tmp_path, capsys, *trusting)
    assert status == 0 and "It has NO time stamp" in said
    assert check_case(unstamped, tmp_path, capsys, *trusting, "--require-stamps")[0] == 1

    # Whoever holds the key signs the file again, with another seal's stamp.
    files = unpack(data)
    case = json.loads(files["case.json"])
    other = Stamp.objects.get(chain_id=world.production.id, day=day).answer
    case["stamps"][str(day)] = base64.b64encode(other).decode()
    status, said = check_case(signed_archive(files | {"case.json": json.dumps(case)}), tmp_path, capsys)
    assert status == 1 and "not of this seal" in said


def test_late_stamp_is_said_to_be_late_everywhere(live_server, new_page, authority, tmp_path, capsys):
    then = datetime.now(UTC) - timedelta(days=3)
    with time_machine.travel(then):
        world = World()
        world.agent.send(turn(flags=["error"]))
    seal_all()
    stamp_seals(most=None)
    with guards_off():
        Stamp.objects.filter(day=then.date() + timedelta(days=1)).delete()
    assert f"{then.date()}: Seal: Stamped LATE" in verify()
    status, said = check_case(case_file(world), tmp_path, capsys, "--tsa-certificates", authority.root_file)
    assert status == 0 and "Stamped LATE" in said

    page, audit = new_page(), f"{live_server.url}/s/{world.space.slug}/audit/seals/"
    sign_in(page, live_server.url, world.admin)
    page.goto(f"{audit}?month={then:%Y-%m}")
    assert "1 sealed day has no time stamp yet" in page.inner_text("main")
    screenshot(page, "stamped-days")
    page.set_viewport_size({"width": 390, "height": 800})
    assert not layout_faults(page, with_sidebar=False)
    page.goto(f"{audit}{then.date()}/")
    assert "could have rewritten this day" in page.inner_text("main")
    screenshot(page, "stamped-day")


def test_settings_name_what_is_wrong(monkeypatch, tmp_path):
    root = Authority(tmp_path).root
    (tmp_path / "root.cer").write_bytes(root.public_bytes(Encoding.DER))

    def read(url, file):
        monkeypatch.setenv("NIADRA_TSA_URL", url)
        monkeypatch.setenv("NIADRA_TSA_CERTIFICATES", file and str(tmp_path / file))
        return environment.time_stamping()

    url = "http://127.0.0.1/tsa"
    assert read(url, "root.cer") == read(url, "root.pem") == (url, [root])
    for settings, cause in [
        (("127.0.0.1", "root.pem"), "starts with http"),
        ((url, ""), "needs NIADRA_TSA_CERTIFICATES"),
        ((url, "signer.key"), "holds no certificate"),
        ((url, "absent"), "No such file"),
    ]:
        with pytest.raises(ImproperlyConfigured, match=cause):
            read(*settings)
