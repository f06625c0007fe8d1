"""A customer's copy of their data: what it holds, what it must not, and when it goes."""

import hashlib
import io
import json
import zipfile
from datetime import datetime, timedelta

import httpx
import pytest
from django.test import Client
from niadra import phone
from playwright.sync_api import expect

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.complaints.models import Referral
from apps.complaints.referrals import refer
from apps.conversations.models import HandleLink, Message
from apps.conversations.selectors import conversation_key
from apps.privacy.drops import run_drops
from apps.privacy.erasure import export_erasures, reapply_erasures
from apps.privacy.exports import gathering
from apps.privacy.history import history_of
from apps.privacy.models import Erasure, Package
from apps.privacy.sweep import sweep_all
from apps.privacy.targets import conversation_target
from apps.turns.models import TurnBody
from tests.support.agents import converse, sdk_client
from tests.support.browser import screenshot, sign_in
from tests.support.privacy import CUSTOMER, EMAIL, SOMEONE_ELSE, Officer, after, ago
from tests.support.records import PHONE, message, turn

GROUP = {"type": "wa_jid", "value": "120363041234567890@g.us"}


@pytest.fixture
def officer(world):
    return Officer(world)


def export(officer, handle=CUSTOMER, **members):
    response = officer.api.post("/v1/export", {"handle": handle, **members})
    assert response.status_code == 201, response.text
    return response.json()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def files_of(package):
    response = Client().get(package["download_url"])
    assert response.status_code == 200
    return unzipped(response.getvalue())


def conversations_in(package):
    return json.loads(files_of(package)["data.json"])["conversations"]


def is_gone(package):
    stored = Package.objects.filter(id=package["run_id"]).exists()
    return not stored and Client().get(package["download_url"]).status_code == 404


def test_sdk_gets_a_package_whose_digests_are_true(live_world):
    agent = sdk_client(live_world.agent.credential, live_world.url)
    turn_id = converse(agent, "c-1")
    agent.close()
    client = sdk_client(live_world.key("admin").credential, live_world.url)
    package = client.admin.export(handle=phone(PHONE))
    client.close()

    data = httpx.get(package.download_url, trust_env=False).content
    files = unzipped(data)
    assert hashlib.sha256(data).hexdigest() == package.sha256
    assert set(files) == {"transcript.html", "data.json", "SHA256SUMS"}
    for name in "transcript.html", "data.json":
        assert hashlib.sha256(files[name].encode()).hexdigest() == package.files[name]
        assert f"{package.files[name]}  {name}\n" in files["SHA256SUMS"]
    [conversation] = json.loads(files["data.json"])["conversations"]
    [work] = [entry for entry in conversation["entries"] if entry["type"] == "turn"]
    assert work["turn_id"] == turn_id
    assert work["tool_calls"][0]["result"]["content"]["order"] == 107505301260286111
    assert not zipfile.is_zipfile(io.BytesIO(bytes(Package.objects.get().payload)))


def test_package_has_every_spelling_and_alias_and_nobody_else(world, officer):
    mobile, short = {**CUSTOMER, "value": "+5521998765432"}, {"type": "wa_id", "value": "552198765432"}
    world.agent.send_events(
        message("<script>first</script>", handles=[mobile, EMAIL], conversation_aliases=["alias"]),
        message("second", handles=[short], conversation_id="whatsapp"),
        message("not theirs", handles=[SOMEONE_ELSE], conversation_id="other"),
    )
    world.agent.send(
        turn(conversation_id="alias", result="aliased"), turn(conversation_id="other", result="not theirs")
    )
    files = files_of(export(officer, mobile, language="pt-br"))
    for name in "transcript.html", "data.json":
        assert all(word in files[name] for word in ("first", "second", "aliased", EMAIL["value"]))
        assert "not theirs" not in files[name]
    assert "Seus dados" in files["transcript.html"] and "<script>" not in files["transcript.html"]


@pytest.mark.parametrize(
    ("theirs", "others"),
    [
        ({"handles": [GROUP, CUSTOMER]}, {"handles": [GROUP, SOMEONE_ELSE]}),
        ({"handles": [CUSTOMER]}, {"handles": [CUSTOMER, SOMEONE_ELSE]}),
        ({"handles": [CUSTOMER]}, {"handles": [EMAIL]}),
        ({"handles": [CUSTOMER]}, {"subjects": [{"kind": "person", "handles": [EMAIL]}]}),
    ],
    ids=["chat group", "two phones listed", "only an e-mail", "another subject"],
)
def test_shared_conversation_gives_only_the_persons_own_messages(world, officer, theirs, others):
    world.agent.send_events(message("mine", **theirs), message("not theirs", **others))
    world.agent.send(turn(result="for whom?"))
    package = export(officer)
    [conversation] = conversations_in(package)
    assert conversation["shared"] and package["counts"]["shared"] == 1
    assert [entry.get("text") for entry in conversation["entries"]] == ["mine"]
    assert SOMEONE_ELSE["value"] not in str(files_of(package))


def test_damaged_link_does_not_hide_that_a_conversation_is_shared(world, officer):
    world.agent.send_events(message("not theirs", handles=[SOMEONE_ELSE]))
    HandleLink.objects.update(payload=b"\x03" + bytes(40))
    world.agent.send_events(message("mine"))
    assert "not theirs" not in str(files_of(export(officer)))


def test_user_id_that_is_an_email_is_exported_as_one(world, officer):
    user_id = {"type": "app_user_id", "value": EMAIL["value"].upper(), "scope": "shop"}
    world.agent.send_events(message(handles=[user_id]), message(handles=[EMAIL]))
    world.agent.send(turn())
    counts = export(officer, EMAIL)["counts"]
    assert (counts["shared"], counts["messages"], counts["turns"]) == (0, 2, 1)


def test_household_email_does_not_make_two_people_one(world, officer):
    world.agent.send_events(
        message("mine"),
        message("ours", handles=[CUSTOMER, EMAIL]),
        message("not theirs", handles=[SOMEONE_ELSE, EMAIL]),
        message("not theirs either", handles=[EMAIL]),
    )
    assert "not theirs" not in str(files_of(export(officer)))


def test_company_staff_and_declared_second_phone_do_not_make_a_group(world, officer):
    staff = {"type": "email", "value": "desk@example.com", "subject_kind": "staff"}
    identify = {key: message()[key] for key in ("idempotency_key", "occurred_at", "conversation_id")}
    world.agent.send_events(
        message(handles=[CUSTOMER, {"type": "email_domain", "value": "example.com"}, staff]),
        identify | {"type": "identify", "handles": [CUSTOMER, SOMEONE_ELSE]},
        message("from my other phone", handles=[SOMEONE_ELSE]),
    )
    world.agent.send(turn())
    counts = export(officer)["counts"]
    assert (counts["shared"], counts["messages"], counts["turns"]) == (0, 3, 1)


def test_shared_task_gives_nothing_of_its_other_conversations(world, officer):
    world.agent.send_events(
        message("mine", task_id="campaign"),
        message("not theirs", task_id="campaign", conversation_id="other", handles=[SOMEONE_ELSE]),
    )
    world.agent.send(
        turn(task_id="campaign", result="my order"),
        *(
            turn(task_id="campaign", conversation_id=other, result="not theirs")
            for other in ("other", "unnamed", None)
        ),
    )
    text = str(files_of(export(officer)))
    assert "my order" in text and "not theirs" not in text


def test_internal_notes_and_other_customers_in_values_are_left_out(world, officer):
    note = 'SECRET: "difficult" customer'
    handoff = {key: message()[key] for key in ("idempotency_key", "occurred_at", "conversation_id")}
    world.agent.send_events(
        message("mine"),
        message(note, role="human_agent", visibility="internal"),
        handoff | {"type": "handoff", "target": "human", "reason": "SECRET temper"},
        message(conversation_id="other", handles=[SOMEONE_ELSE, EMAIL]),
    )
    world.agent.send(
        turn(args={"phone": PHONE}, result={"history": [note]}),
        turn(result={"neighbour": "SECRET", "phone": SOMEONE_ELSE["value"]}),
        turn(result=f"SECRET\n{EMAIL['value']}"),
    )
    officer.hold("SECRET lawsuit", conversation_id="conversation-1")
    refer(
        world.space,
        conversation_key(world.space, "conversation-1"),
        "erasure",
        reason="SECRET",
        actor=operator(),
    )
    package = export(officer)
    assert "SECRET" not in str(files_of(package))
    calls = [
        call for entry in conversations_in(package)[0]["entries"] for call in entry.get("tool_calls", [])
    ]
    assert [call["result"] for call in calls] == [
        {"left_out": why} for why in ("internal", "other_people", "other_people")
    ]
    assert calls[0]["arguments"]["content"] == {"phone": PHONE}


def test_package_says_until_when_and_why_each_part_is_kept(world, officer):
    names = "plain", "flagged", "held"
    world.agent.send_events(*(message(name, conversation_id=name) for name in names))
    world.agent.send(turn(conversation_id="flagged", flags=["error"]))
    officer.hold(conversation_id="held")
    kept = {one["entries"][0]["text"]: one["entries"][0]["kept"] for one in conversations_in(export(officer))}
    assert [kept[name]["because"] for name in names] == ["recent", "flag", "legal_hold"]
    assert kept["held"]["until"] is None
    for name in "plain", "flagged":
        left = datetime.fromisoformat(kept[name]["until"]) - datetime.fromisoformat(ago())
        for margin, is_there in (-1, True), (1, False):
            with after(seconds=(left + timedelta(minutes=margin)).total_seconds()):
                assert (f'"{name}"' in files_of(export(officer))["data.json"]) is is_there


def test_values_that_are_not_here_are_named_by_their_digest(world, officer, monkeypatch):
    monkeypatch.setattr(gathering, "MOST_VALUE_BYTES", 100)
    sent = [turn(mode="pointer"), turn(mode="hash_only"), turn(result="x" * 200)]
    world.agent.send_events(message())
    world.agent.send(*sent)
    package = export(officer)
    assert [entry["tool_calls"][0]["result"] for entry in conversations_in(package)[0]["entries"][:3]] == [
        {"sha256": record["blobs"]["b:2"]["sha256"], "left_out": why}
        for record, why in zip(sent, ("kept_elsewhere", "not_stored", "too_large"), strict=True)
    ]
    assert "s3://" not in str(files_of(package))


def test_damaged_rows_are_counted_and_stop_nothing(world, officer):
    world.agent.send_events(message("whole"), message(role="system", occurred_at=ago(hours=1)))
    world.agent.send(turn())
    TurnBody.objects.update(frame=b"\x03" + bytes(40))
    Message.objects.filter(occurred_at__lt=ago(minutes=1)).update(payload=b"\x03" + bytes(40))
    package = export(officer)
    assert package["counts"]["unreadable"] == 2
    assert "could not be read" in files_of(package)["transcript.html"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"handle": SOMEONE_ELSE}, 404),
        ({"profile_id": "p_1"}, 422),
        ({}, 422),
        ({"handle": CUSTOMER, "language": "xx"}, 422),
    ],
)
def test_request_that_cannot_be_met_is_refused(world, officer, body, status):
    world.agent.send_events(message())
    assert officer.api.post("/v1/export", body).status_code == status
    assert not Package.objects.exists()


def test_link_needs_its_own_signature_and_expires(world, officer):
    world.agent.send_events(message())
    package, other = export(officer), export(officer)
    address, _, signature = package["download_url"].partition("?")
    for query in "", "signature=é", other["download_url"].partition("?")[2], signature[:-1]:
        assert Client().get(f"{address}?{query}").status_code == 404
    assert not Receipt.objects.filter(action="package.downloaded").exists()
    with after(hours=24, seconds=1):
        assert Client().get(package["download_url"]).status_code == 404
        sweep_all(actor=operator())
    assert is_gone(package)


def test_audit_finds_the_making_and_each_download_by_conversation(world, officer):
    world.agent.send_events(
        message(conversation_aliases=["alias"]), message(conversation_id="other", handles=[EMAIL])
    )
    package = export(officer)
    files_of(package), files_of(package)
    officer.forget(handle=CUSTOMER)

    def actions(conversation_id):
        seqs = history_of(world.space, [conversation_target(world.space, conversation_id)]).seqs
        found = Receipt.objects.filter(chain_id=world.space.id, seq__in=seqs, action__startswith="package.")
        return [receipt.action.removeprefix("package.") for receipt in found.order_by("seq")]

    assert actions("conversation-1") == actions("alias") == ["made", "downloaded", "downloaded", "deleted"]
    assert actions("other") == []


@pytest.mark.parametrize(
    "erased",
    [
        {"handle": CUSTOMER},
        {"handle": EMAIL},
        {"conversation_id": "alias"},
        {"task_id": "refund"},
        {"handle": {**EMAIL, "value": "quoted@example.com"}},
    ],
    ids=["the person", "their other handle", "a conversation", "a task", "someone quoted"],
)
def test_package_goes_with_an_erasure_of_anything_in_it(world, officer, erased):
    world.agent.send_events(
        message("write to quoted@example.com", handles=[CUSTOMER, EMAIL], conversation_aliases=["alias"]),
        message(conversation_id="other", handles=[SOMEONE_ELSE]),
    )
    world.agent.send(turn(task_id="refund"))
    package, unrelated = export(officer), export(officer, SOMEONE_ELSE)
    assert officer.forget(**erased)["status"] == "completed"
    assert is_gone(package) and not is_gone(unrelated)


def test_package_made_while_an_erasure_waits_for_a_hold_goes_when_that_finishes(world, officer):
    world.agent.send_events(message())
    hold = officer.hold(handle=CUSTOMER)
    before = export(officer)
    erasure = officer.forget(handle=CUSTOMER)
    assert is_gone(before)
    during = export(officer)
    officer.release(hold)
    officer.follow(erasure)
    assert is_gone(during)


def test_package_that_a_databases_own_restore_brings_back_goes_again(world, officer):
    world.agent.send_events(message())
    officer.request(handle=CUSTOMER)
    journal = export_erasures()
    Erasure.objects.all().delete()
    package = export(officer)
    reapply_erasures(journal, operator())
    assert is_gone(package)


@pytest.mark.parametrize("with_turn", [True, False])
def test_package_goes_when_values_in_it_are_dropped(world, officer, with_turn):
    world.agent.send_events(message())
    world.agent.send(turn(conversation_id="conversation-1" if with_turn else "other"))
    package = export(officer)
    drop = {
        "source_id": str(world.source.id),
        "since": ago(days=1),
        "until": ago(days=-1),
        "reason": "Health data",
    }
    assert officer.api.post("/v1/retention/drops", drop | {"with_messages": not with_turn}).status_code == 202
    run_drops()
    assert is_gone(package)


def test_referral_in_a_group_is_answered_only_from_its_own_link(world, officer):
    world.agent.send_events(message(), message(handles=[SOMEONE_ELSE]), message(conversation_id="alone"))
    group, alone = (
        refer(world.space, conversation_key(world.space, name), "export", reason="Asked", actor=operator())
        for name in ("conversation-1", "alone")
    )
    package = export(officer)
    assert [Referral.objects.get(id=one.id).status for one in (group, alone)] == ["waiting", "done"]

    pages = world.pages(world.person("security"))
    address = f"/s/acme-sandbox/data-requests/?conversation={group.conversation_id}"
    assert "Choose who is asking" in pages.post(address, {"language": "en"}).text
    assert pages.post(address, {"language": "en", "chosen": package["profile_id"]}).status_code == 302
    assert Referral.objects.get(id=group.id).status == "done"


def test_support_refers_and_security_makes_downloads_and_deletes(live_world, new_page):
    world = live_world
    world.agent.send_events(
        message(occurred_at=ago(minutes=2)),
        message("It was shipped on Monday.", role="ai_agent", occurred_at=ago(seconds=-5)),
    )
    world.agent.send(turn(flags=["error"]))
    support = sign_in(new_page(), world.url, world.person("review"))
    support.goto(f"{world.url}/s/acme-sandbox/complaints/{conversation_key(world.space, 'conversation-1')}/")
    support.get_by_text("Refer to security").click()
    support.get_by_label("Copy of their data").check()
    support.locator("details textarea").fill("The customer asked for their data")
    support.get_by_role("button", name="Send referral").click()

    page = sign_in(new_page(), world.url, world.person("security"))
    page.goto(f"{world.url}/s/acme-sandbox/referrals/")
    page.get_by_role("link", name="Make the package").click()
    page.get_by_role("button", name="Make the package").click()
    expect(page.get_by_text("Conversations: 1. Messages: 2. Turns: 1.")).to_be_visible()
    screenshot(page, "privacy-packages")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    screenshot(page, "privacy-packages-narrow")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    page.get_by_role("button", name="Delete now").click()
    expect(page.get_by_text("No package is waiting")).to_be_visible()
    page.get_by_label("Value").fill(SOMEONE_ELSE["value"])
    page.get_by_role("button", name="Make the package").click()
    expect(page.get_by_text("Nothing is stored")).to_be_visible()
    support.reload()
    expect(support.get_by_text("Done", exact=True)).to_be_visible()

    page = new_page(viewport={"width": 390, "height": 800})
    page.set_content(unzipped(download.value.path().read_bytes())["transcript.html"])
    page.get_by_text("What the agent did").click()
    expect(page.get_by_text('"status": "shipped"')).to_be_visible()
    screenshot(page, "privacy-package-transcript")


def test_notes_and_other_customers_are_left_out_however_a_tool_writes_them(world, officer):
    note, reason = "Cliente é golpista,\nnão reembolsar", "suspected fraudster"
    handoff = {"type": "handoff", "target": "human", "reason": reason, "conversation_id": "conversation-1"}
    world.agent.send_events(
        message(note, role="human_agent", visibility="internal"),
        handoff | {"idempotency_key": "handoff-1", "occurred_at": ago()},
        message(conversation_id="other", handles=[SOMEONE_ELSE, EMAIL]),
    )
    withheld = [
        *(json.dumps({"note": note}), {"reason": reason}),
        *("?tel=%2B5511987654321", "+55.11.98765.4321", "(11) 98765-4321", "crm_5511987654321"),
        *(r"customer\u0040example.com", "customer&#64;example.com", "_customer@example.com_"),
        "customer@example.com.Thanks",
    ]
    given = ["Call (11) 91234-5678 or help@example.com", [1000 + n / 997 for n in range(300)]]
    world.agent.send(*(turn(result=value) for value in withheld + given))
    entries = conversations_in(export(officer))[0]["entries"]
    results = [call["result"] for entry in entries for call in entry.get("tool_calls", [])]
    assert [result["content"] for result in results if "left_out" not in result] == given
