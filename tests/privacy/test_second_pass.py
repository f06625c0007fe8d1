import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from niadra.turns.digest import digest

from apps.audit.actors import system
from apps.audit.models import Receipt
from apps.core.errors import Invalid
from apps.privacy import pii_extra, placeholders, second_pass
from apps.privacy.detection import Finding
from apps.privacy.placeholders import with_placeholders
from apps.turns.ingest.preparation import prepare
from apps.turns.models import Turn
from apps.turns.records.frames import open_contents, open_frame
from apps.turns.storage.rewriting import Rewrite, rewrite_turns
from tests.replay.support import case_of
from tests.support.privacy import CUSTOMER, EMAIL
from tests.support.records import CARD, turn


def find_capitalised_pairs(texts):
    """Stands in for the model, which has a test of its own."""
    return [
        [Finding(*found.span(), "person") for found in re.finditer(r"[A-Z]\w+ [A-Z]\w+", text)]
        for text in texts
    ]


@pytest.fixture
def masking(world, pii_extra, monkeypatch):
    monkeypatch.setattr(second_pass, "name_finder", lambda: find_capitalised_pairs)
    world.configure("recording", pii_model=True)


def read(world, record):
    return world.agent.get(f"/v1/turns/{record['turn_id']}")


def arguments(world, record):
    return read(world, record).json()["record"]["blobs"]["b:1"].get("content")


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ("write to Sales@example.com or sales@example.com.", "write to [email_1] or [email_1]."),
        (["529.982.247-25", "52998224725", "529.982.247-26"], ["[cpf_1]", "[cpf_1]", "529.982.247-26"]),
        ("cnpj 11.222.333/0001-81", "cnpj [cnpj_1]"),
        ("call +55 11 91234-5678 or (21) 99876-5432", "call [phone_1] or [phone_2]"),
        ("442083661177", "[phone_1]"),
        ({"cpf": 52998224725, "order": 52998224725}, {"cpf": "[cpf_1]", "order": 52998224725}),
        ("[email_1] and help@example.com", "[email_1] and [email_2]"),
        ("order 1042 of 2026-03-01, 19.90", "order 1042 of 2026-03-01, 19.90"),
    ],
)
def test_validators(value, masked):
    assert with_placeholders({"b:1": value}, find_capitalised_pairs, "BR") == {"b:1": masked}


@given(st.lists(st.sampled_from(["a@example.com", "Jane Doe", "52998224725", "[withheld:cvv]", "ação", "𝒳"])))
def test_second_run_changes_nothing(words):
    once = with_placeholders({"b:1": ", ".join(words)}, find_capitalised_pairs, "")
    assert not re.search("@|Jane|529", once["b:1"])
    assert with_placeholders(once, find_capitalised_pairs, "") == once


def test_arguments_are_withheld_until_the_pass_has_rewritten_them(world, masking):
    sent = {"name": "Jane Doe", "card": CARD, "order": 107505301260286111}
    record, plain = turn(args=sent, result={"name": "Jane Doe"}, flags=["error"]), turn()
    world.agent.send(record, plain)
    waiting = read(world, record)
    assert "content" not in waiting.json()["record"]["blobs"]["b:1"]
    assert "args_hash" not in waiting.text
    assert digest(sent | {"card": "[withheld:card ****1111]"})[0] not in waiting.text

    second_pass.run_second_pass()
    expected = sent | {"name": "[person_1]", "card": "[withheld:card ****1111]"}
    view = read(world, record).json()
    blobs = view["record"]["blobs"]
    assert (blobs["b:1"]["content"], blobs["b:2"]["content"]) == (expected, {"name": "Jane Doe"})
    assert blobs["b:1"]["sha256"] == view["record"]["calls"][1]["args_hash"] == digest(expected)[0]
    assert arguments(world, plain) == {"order": "1042"}

    row = Turn.objects.get(turn_id=record["turn_id"])
    assert open_frame(world.space.vault, row.turn_id, row.body.frame).original_args_hashes == {
        "k1": digest(sent)[0]
    }
    detail = Receipt.objects.get(action="turn.rewritten").detail
    assert detail["before"] == bytes(row.index_entry.record_digest).hex() != detail["after"]


def test_arguments_that_cannot_be_masked_are_dropped_and_no_log_quotes_them(
    world, masking, monkeypatch, caplog
):
    def failing(texts):
        if "canary" in texts:
            raise ValueError(texts)
        return find_capitalised_pairs(texts)

    monkeypatch.setattr(second_pass, "name_finder", lambda: failing)
    broken, long, fine = (
        turn(args=["canary"]),
        turn(args="x " * placeholders.MOST_CHARACTERS),
        turn(args="Jane Doe"),
    )
    world.agent.send(broken, long, fine)
    second_pass.run_second_pass()
    for record in (broken, long):
        assert (arguments(world, record), read(world, record).json()["record"]["completeness"]) == (
            None,
            "partial",
        )
        assert record["blobs"]["b:1"]["sha256"] not in read(world, record).text
    assert arguments(world, fine) == "[person_1]"
    assert "canary" not in caplog.text


def test_model_loads_only_for_work_and_a_failure_keeps_arguments_withheld(world, masking, monkeypatch):
    loads = []

    def missing():
        loads.append(1)
        raise OSError("No such model.")

    monkeypatch.setattr(second_pass, "name_finder", missing)
    second_pass.run_second_pass()
    assert not loads
    world.agent.send(record := turn())
    second_pass.run_second_pass()
    second_pass.run_second_pass()
    assert (len(loads), arguments(world, record)) == (1, None)
    assert "did not load" in world.pages().get("/s/acme-sandbox/retention/").text


def test_turn_erased_while_the_model_runs_stays_erased(world, officer, masking, monkeypatch):
    def erasing(texts):
        officer.forget(conversation_id="conversation-1")
        return find_capitalised_pairs(texts)

    monkeypatch.setattr(second_pass, "name_finder", lambda: erasing)
    world.agent.send(turn(args="Jane Doe", flags=["error"]))
    second_pass.run_second_pass()
    assert not (Turn.objects.exists() or Receipt.objects.filter(action="turn.rewritten").exists())


def test_missing_extra_is_refused_with_the_install_command():
    with pytest.raises(Invalid) as refusal:
        second_pass.require_available()
    assert refusal.value.field == "document.pii_model"
    assert f"-m pip install '{Path(__file__).parents[2]}[pii]'" in refusal.value.detail


def test_web_process_never_imports_the_model():
    code = (
        "import django, sys; django.setup(); import niadra_console.urls, apps.privacy.tasks;"
        "sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0


@pytest.mark.skipif(not pii_extra.is_installed(), reason="needs the pii extra")
@pytest.mark.one_database
def test_real_model_finds_names_even_past_its_window(world, pii_extra, settings):
    settings.PII_MODEL = "dslim/bert-base-NER"
    world.configure("recording", pii_model=True)
    filler = "The parcel was late again. " * 120
    record = turn(
        args={"note": "Send it to Jane Doe in London", "log": filler + "Ask John Smith.", "sku": "AB-1042"}
    )
    world.agent.send(record)
    second_pass.run_second_pass()
    assert arguments(world, record) == {
        "note": "Send it to [person_1] in London",
        "log": filler + "Ask [person_2].",
        "sku": "AB-1042",
    }


def test_rewrite_after_the_pass_is_turned_off_releases_nothing(world, masking):
    world.agent.send(record := turn(args={"name": "Given Family"}))
    world.configure("recording", pii_model=False)
    space, row = world.space, Turn.objects.get()
    frame = open_frame(space.vault, row.turn_id, row.body.frame)
    new = prepare(row.cohort.source, frame, open_contents(space.vault, row.turn_id, row.body.contents))
    rewrite_turns(space, [Rewrite(row, new)], cause="late_spans", actor=system("test"))
    assert arguments(world, record) is None


@pytest.mark.parametrize(
    ("handle", "written"),
    [
        (CUSTOMER, "+55 11 91234-5678"),
        (CUSTOMER, "5511912345678@s.whatsapp.net"),
        (EMAIL, "Customer@Example.com"),
        ({"type": "app_user_id", "value": "52998224725"}, "529.982.247-25"),
    ],
)
def test_erasure_takes_the_hash_of_arguments_from_which_the_pass_took_its_handle(
    world, masking, officer, handle, written
):
    def gives_its_hash(record):
        return record["calls"][1]["args_hash"] in case_of(world, record["turn_id"]).text

    quoting, held, unrelated = (
        turn(conversation_id=name, args={"name": "Jane Doe", "to": to}, flags=["error"])
        for name, to in (("other", written), ("held", written), ("other", "sales@example.com"))
    )
    world.agent.send(quoting, held, unrelated)
    second_pass.run_second_pass()
    hold_id = officer.hold(conversation_id="held")

    erasure = officer.forget(handle=handle)
    assert [*map(gives_its_hash, (quoting, held, unrelated))] == [False, True, True]
    assert (erasure["erased"]["mentions"], erasure["retained"]) == (1, {"mentions": 1})
    officer.release(hold_id)
    assert officer.follow(erasure)["retained"] == {}
    assert not gives_its_hash(held)
