import hashlib
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.core.management import call_command
from niadra.turns.digest import digest

from apps.audit.models import Receipt
from apps.conversations.selectors import conversation_key
from apps.core.crypto.signing import public_key
from apps.evidence import offline
from apps.evidence.cases import gathering
from apps.evidence.cases.export import signed_archive
from apps.privacy import second_pass
from apps.turns.models import IndexEntry, Turn
from apps.turns.records.frames import encrypt_body, open_frame, open_record_json
from apps.turns.storage.macs import update_turns
from tests.support import outsider
from tests.support.records import CARD, PHONE, message, turn
from tests.support.tampering import guards_off


def export(world, conversation_id="conversation-1"):
    response = world.key("admin", "replay").post("/v1/case-files", {"conversation_id": conversation_id})
    assert response.status_code == 200, response.text
    return response.content


def unpack(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def case(world, history):
    """Two sealed turns, of which one was then rewritten; one kept today; one in the short tier."""
    world.agent.send_events(message("Onde está <b>meu</b> pedido?"))
    history.keep("a", "c", "e", conversation_id="another", result="Not this customer's")
    history.keep("b", "d", args={"order": 107505301260286111})
    world.agent.get("/v1/turns/b")
    world.agent.get("/v1/turns/a")
    world.agent.post("/v1/turns/search", {})
    world.agent.post("/v1/turns/promote", {"turn_ids": ["d"], "reason": "complaint"})
    hold = world.api().post(
        "/v1/legal-holds",
        {"conversation_id": "conversation-1", "reason": "Lawsuit 12"},
    )
    assert hold.status_code == 201, hold.text
    history.end_day()
    history.rewrite("d")
    history.keep("f")
    world.agent.send(turn(turn_id="g"))
    return export(world)


def test_it_holds_the_conversation_and_its_history(world, case):
    files = unpack(case)
    manifest, summary = json.loads(files["case.json"]), files["summary.html"].decode()
    assert [(entry["turn_id"], bool(entry["proof"])) for entry in manifest["turns"]] == [
        ("b", True),
        ("d", True),
        ("f", False),
        ("g", False),
    ]
    actions = [
        receipt["action"] for receipt in manifest["receipts"] if not receipt["action"].startswith("config.")
    ]
    assert actions == [
        "turn.read",
        "turns.searched",
        "turns.promoted",
        "legal_hold.created",
        "turn.rewritten",
        "case.exported",
    ]
    assert [entry["type"] for entry in manifest["configuration"]] == ["features", "recording"]
    assert manifest["holds"][0]["reason"] == "Lawsuit 12"
    assert b"107505301260286111" in files["turns/00001.values.json"]
    assert not any(b"Not this customer" in data for data in files.values())
    for words in (
        "Onde está &lt;b&gt;meu",
        f"approved by {world.admin.email}",
        "Not sealed yet",
        "only kept turns are",
    ):
        assert words in summary


def test_it_verifies_by_the_product_and_by_the_documented_format(case):
    findings = offline.verify_file(case, public_key())
    assert findings.failures == []
    assert (findings.sealed["turns"], findings.unsealed["turns"], findings.sealed["messages"]) == (2, 2, 1)
    assert outsider.proved_turns(case, public_key()) == ["b", "d"]


@pytest.mark.one_database
def test_any_changed_added_or_missing_byte_fails_it(case):
    key = public_key()
    changed = [case[:at] + bytes([case[at] ^ 0x20]) + case[at + 1 :] for at in range(len(case))]
    for data in [*changed, case + b"\n", b"\n" + case, case[:-1], b""]:
        assert offline.verify_file(data, key).failures


@pytest.mark.one_database
def test_another_key_fails_it(case):
    other = Ed25519PrivateKey.generate().public_key().public_bytes_raw().hex()
    assert "another key" in offline.verify_file(case, other).failures[0]


@pytest.mark.parametrize(
    ("name", "old", "new", "failure"),
    [
        ("turns/00001.values.json", b"shipped", b"refunded", "Turn b: its values"),
        ("turns/00001.record.json", b"find_order", b"lose_order", "Turn b: its record is not the sealed one"),
        ("turns/00002.record.json", b"find_order", b"lose_order", "Turn d: its record is not the sealed one"),
        ("case.json", b'"agent": "support"', b'"agent": "sales"', "Turn b: it is not in the seal"),
        ("case.json", b"meu", b"seu", "Message 1: its record is not the sealed one"),
        ("case.json", b'"text": "Onde', b'"text": "Como', "Message 1: it differs"),
        ("case.json", b'"kind": "message"', b'"kind": "action"', "Message 1: it is not in the seal"),
        ("case.json", b'"kept_days": 30', b'"kept_days": 31', "no receipt approves"),
        ("case.json", b'"reason": "complaint"', b'"reason": "other"', "its fields do not give its hash"),
        ("case.json", b'"text": "Lawsuit 12"', b'"text": "Lawsuit 13"', "its note"),
        ("case.json", b'\\"count\\":5', b'\\"count\\":6', "did not sign it"),
    ],
)
@pytest.mark.one_database
def test_signing_a_changed_file_afresh_does_not_get_past_the_seals(case, name, old, new, failure):
    files = unpack(case)
    assert old in files[name]
    forged = signed_archive(files | {name: files[name].replace(old, new)})
    assert any(failure in line for line in offline.verify_file(forged, public_key()).failures)


def test_evidence_altered_in_the_database_is_exported_as_failing(world, case):
    with guards_off():
        Receipt.objects.filter(action="turns.promoted").update(actor_label="someone else")
        IndexEntry.objects.filter(turn_id="b").update(digest=bytes(32))
    data = export(world)
    failures = offline.verify_file(data, public_key()).failures
    assert {line.split()[0] for line in failures} == {"Turn", "Receipt"}
    assert b"did not verify when it was exported" in unpack(data)["summary.html"]


@pytest.mark.one_database
def test_it_never_helps_to_guess_masked_or_withheld_arguments(world, history):
    masked, waiting = {"card": CARD}, {"name": "Maria"}
    history.keep("masked", args=masked)
    history.keep("waiting", args=waiting)
    update_turns(Turn.objects.filter(turn_id="waiting"), awaits_second_pass=True)
    history.end_day()
    data = export(world)

    everything = b"".join(unpack(data).values()).decode()
    record_digest = IndexEntry.objects.get(turn_id="waiting").record_digest.hex()
    for secret in (CARD, "Maria", digest(masked)[0][7:], digest(waiting)[0][7:], record_digest):
        assert secret not in everything
    findings = offline.verify_file(data, public_key())
    assert (findings.failures, findings.sealed["turns"], findings.unsealed["turns"]) == ([], 1, 1)


def test_digest_from_before_a_rewrite_confirms_no_guess(world, history, pii_extra, monkeypatch):
    monkeypatch.setattr(second_pass, "name_finder", lambda: lambda texts: [[] for _text in texts])
    world.configure("recording", pii_model=True)
    history.keep("a", args={"to": "customer@example.com"})
    before = open_record_json(world.space.vault, "a", Turn.objects.get().body.frame)
    history.end_day()
    second_pass.run_second_pass()
    data = export(world)
    assert offline.verify_file(data, public_key()).failures == []
    assert outsider.proved_turns(data, public_key()) == ["a"]

    files = unpack(data)
    sealed = json.loads(files["case.json"])["turns"][0]["proof"]["record_digest"]
    assert hashlib.sha256(before).hexdigest() == sealed
    # A right guess gives every byte of the old record but these.
    salt = json.loads(before)["salt"]
    assert len(salt) == 32 and not any(salt.encode() in content for content in files.values())


def test_unchanged_record_keeps_its_digest(world, history):
    history.keep("a")
    vault, stored = world.space.vault, Turn.objects.get().body.frame
    again = encrypt_body(vault, open_frame(vault, "a", stored), {})
    assert open_record_json(vault, "a", again.frame) == open_record_json(vault, "a", stored)


@pytest.mark.parametrize("mode", ["pointer", "hash_only"])
def test_turns_without_values_verify(world, history, mode):
    history.keep("a", mode=mode)
    history.end_day()
    assert outsider.proved_turns(export(world), public_key()) == ["a"]


@pytest.mark.one_database
def test_verifier_runs_without_django_or_the_fast_json_libraries(case, tmp_path):
    (tmp_path / "case.zip").write_bytes(case)
    (tmp_path / "key").write_text(public_key() + "\n")
    script = "import sys; sys.modules.update(django=None, msgspec=None, ahocorasick_rs=None); from apps.evidence.offline import main; sys.exit(main(sys.argv[1:]))"
    command = [sys.executable, "-c", script, tmp_path / "case.zip", "--public-key", tmp_path / "key"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stderr) == (0, "")
    assert "turns: 2 proved by a daily seal, 2 not sealed" in done.stdout


@pytest.mark.one_database
def test_exit_statuses(world, tmp_path, capsys):
    (file := tmp_path / "case.zip").write_bytes(b"not a case")
    assert offline.main([str(tmp_path / "absent"), "--public-key", public_key()]) == 2
    with pytest.raises(SystemExit, match="1"):
        call_command("verify-case", str(file), "--public-key", public_key())
    (odd := tmp_path / "odd.zip").write_bytes(signed_archive({"case.json": b"{}"}))
    assert offline.main([str(odd), "--public-key", public_key()]) == 2
    with pytest.raises(SystemExit, match="2"):
        offline.main([str(file), "--public-key", "abc"])
    assert "64 hex digits" in capsys.readouterr().err


def test_page_downloads_it_and_leaves_a_receipt(world):
    world.agent.send(turn(turn_id="a"))
    key, pages = conversation_key(world.space, "conversation-1"), world.pages(world.person("security"))
    response = pages.post(f"/s/acme-sandbox/conversations/{key}/case-file/")
    assert "conversation-1" not in response["Content-Disposition"]
    assert offline.verify_file(response.getvalue(), public_key()).failures == []
    receipt = Receipt.objects.get(action="case.exported")
    assert (receipt.kind, receipt.item_ids, receipt.conversation_key) == ("quality", ["a"], key)
    assert pages.post(f"/s/acme/conversations/{key}/case-file/").status_code == 404


def test_refusals_leave_no_receipt(world, monkeypatch):
    world.agent.send(turn(), turn())
    monkeypatch.setattr(gathering, "MOST_ITEMS", 1)
    bodies = [
        {},
        {"conversation_id": "a", "task_id": "b"},
        {"task_id": "unknown"},
        {"conversation_id": "conversation-1"},
    ]
    assert [world.api().post("/v1/case-files", body).status_code for body in bodies] == [422, 422, 404, 413]
    assert not Receipt.objects.filter(action="case.exported").exists()


def test_hold_on_a_handle_comes_with_its_receipt(world):
    world.agent.send_events(message())
    hold = {"handle": {"type": "phone_e164", "value": PHONE}, "reason": "Lawsuit 12"}
    assert world.api().post("/v1/legal-holds", hold).status_code == 201
    manifest = json.loads(unpack(export(world))["case.json"])
    [receipt] = [receipt for receipt in manifest["receipts"] if receipt["action"] == "legal_hold.created"]
    assert receipt["detail"]["hold_id"] == manifest["holds"][0]["hold_id"]
