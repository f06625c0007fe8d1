"""Complaints, holds and erasure agree on which conversations are a customer's, and never join two people."""

from importlib import import_module

import pytest
from django.apps import apps
from hypothesis import given
from hypothesis import strategies as st

from apps.audit.actors import operator
from apps.complaints.lookup import look_up
from apps.conversations.handles import Handle, handle_key, normalised
from apps.conversations.identity import spellings, standard
from apps.conversations.models import Conversation, HandleLink, HandleMark
from apps.conversations.selectors import conversation_key
from apps.privacy.erasure import run_erasures
from apps.privacy.models import LegalHold
from apps.privacy.selectors import holds_on
from apps.privacy.sweep import sweep_all
from apps.privacy.targets import typed_targets
from tests.otel.spans import agent, chat, export, said
from tests.support.privacy import after, ago, ids, stored_turn_ids
from tests.support.records import message, turn

HOLDS, ERASURES = "/s/acme-sandbox/holds/", "/s/acme-sandbox/erasures/"


def handle(kind, value, scope=None):
    return {"type": kind, "value": value} | ({"scope": scope} if scope else {})


def phone(number):
    return handle("phone_e164", number)


def user(value, scope=None):
    return handle("app_user_id", value, scope)


SAME = [
    (phone("+5521998765432"), handle("wa_id", "552198765432")),
    (handle("wa_jid", "552188887777@s.whatsapp.net"), phone("+5521988887777")),
    (phone("+525512345678"), handle("wa_id", "5215512345678")),
    (phone("+541123456789"), handle("wa_id", "5491123456789")),
    (phone("+442079460958"), phone("+44 (0)20 7946 0958")),
    (handle("email", "ana@example.com"), user("Ana@Example.com", "Web agent")),
    (user("bia@example.com"), handle("system_id", "bia@example.com", "crm")),
    (phone("+5531991112222"), user("553191112222", "Web agent")),
    (phone("+14155552671"), user("whatsapp:+14155552671")),
    (handle("gov_id_hmac", "529.982.247-25", "BR"), handle("gov_id_hmac", "52998224725", "BR")),
    (user("u-7781"), user("u-7781", "WhatsApp agent")),
    (user("u-7782", "WhatsApp agent"), user("u-7782")),
]
DIFFERENT = [
    (phone("+5511934567890"), phone("+551134567890")),
    (phone("+5521998765432"), phone("+5522998765432")),
    (user("42", "Web agent"), user("42", "Voice agent")),
    (user("43"), user("43", "Another agent")),
    (handle("system_id", "1042", "crm"), handle("system_id", "1042", "erp")),
    (user("aB3x"), user("Ab3X")),
    (phone("+14155552671"), user("14155552671", "Web agent")),
    (phone("+5531991112222"), handle("wa_lid", "5531991112222")),
]


def talk(world, name, *handles, **members):
    """Stores one turn and one message in a conversation, and returns the turn."""
    world.agent.send(record := turn(conversation_id=name))
    assert not world.agent.send_events(message(conversation_id=name, handles=handles, **members)).json()[
        "errors"
    ]
    return record


def talk_in_pairs(world, pairs):
    return [
        [talk(world, f"c{n}-{side}", one) for side, one in enumerate(pair)] for n, pair in enumerate(pairs)
    ]


def sweep_next_week():
    with after(days=8):
        sweep_all(actor=operator())


def test_erasing_one_spelling_erases_the_other(world, officer):
    talk_in_pairs(world, SAME)
    erasures = [officer.request(handle=named) for named, _other in SAME]
    assert [officer.follow(erasure)["erased"]["turns"] for erasure in erasures] == [2] * len(SAME)
    assert not (stored_turn_ids() or HandleLink.objects.exists())


@pytest.mark.parametrize("hold_first", [True, False])
def test_holding_one_spelling_holds_the_other_until_released(world, officer, hold_first):
    talks = [] if hold_first else talk_in_pairs(world, SAME)
    holds = [officer.hold(handle=named) for named, _other in SAME]
    talks = talks or talk_in_pairs(world, SAME)
    sweep_next_week()
    assert stored_turn_ids() == ids(*(record for pair in talks for record in pair))
    for n, hold_id in enumerate(holds):
        covering = holds_on(world.space, conversation_key(world.space, f"c{n}-1"))
        assert [str(hold.id) for hold in covering] == [hold_id]
        officer.release(hold_id)
    sweep_next_week()
    assert not (stored_turn_ids() or HandleMark.objects.exists())


def test_an_address_that_spans_give_as_a_user_id_is_found_and_erased(world, officer):
    export(world.agent, agent(), chat(2, said(["Hi"]) | {"user.id": "Ana@example.com"}))
    assert len(look_up(world.space, ["ana@example.com"], actor=operator())[0].conversations) == 1
    assert officer.forget(handle=handle("email", "ana@example.com"))["erased"]["turns"] == 1


def test_two_people_are_never_joined(world, officer):
    talks = talk_in_pairs(world, DIFFERENT)
    for named, _other in DIFFERENT * 2:
        officer.request(handle=named)
        run_erasures()
    assert stored_turn_ids() == ids(*(other for _named, other in talks))


def test_hold_reaches_back_to_spans_once_their_source_sends_the_same_user(world, officer):
    officer.hold(handle=user("u-1"))
    talks = [talk(world, "spans", user("u-1", "WhatsApp agent")), talk(world, "sdk", user("u-1"))]
    sweep_next_week()
    assert stored_turn_ids() == ids(*talks)


def test_late_message_under_another_spelling_is_erased_too(world, officer):
    talk(world, "first", phone("+5521998765432"), user("u-1"))
    world.agent.send(turn(conversation_id="a"), turn(conversation_id="b"))
    officer.request(handle=phone("+5521998765432"))
    officer.forget(handle=user("u-1"))
    for name, named in (("a", handle("wa_id", "552198765432")), ("b", user("u-1", "WhatsApp agent"))):
        world.agent.send_events(message(conversation_id=name, handles=[named], occurred_at=ago(minutes=1)))
    run_erasures()
    assert not stored_turn_ids()


def test_api_finds_the_scope_of_an_id_but_never_guesses_between_two(world, officer):
    talk(world, "alone", user("u-9", "Web agent"))
    kept = [talk(world, "web", user("42", "Web agent")), talk(world, "voice", user("42", "Voice agent"))]
    assert officer.forget(handle=user("u-9"))["erased"]["turns"] == 1
    for route, more in (("/v1/forget", {"target": "handle"}), ("/v1/legal-holds", {"reason": "Case 1"})):
        refusal = officer.api.post(route, {"handle": user("42")} | more)
        assert (refusal.status_code, refusal.json()["scopes"]) == (409, ["Voice agent", "Web agent"])
    preview = officer.api.post(
        "/v1/forget/preview", {"target": "handle", "handle": user("42", "Web agent")}
    ).json()
    assert (preview["conversations"], preview["namesakes"]) == (
        1,
        [{"type": "app_user_id", "scope": "Voice agent"}],
    )
    assert (
        officer.api.post("/v1/legal-holds", {"handle": user("7"), "reason": "Case"}).json()["conversations"]
        == 0
    )
    assert stored_turn_ids() == ids(*kept)


def test_complaints_finds_any_handle_without_its_type_or_scope(world):
    talk_in_pairs(world, SAME)
    talk(world, "business", handle("wa_bsuid", "BR.1092700000000001", "waba-1"))
    texts = [named["value"] for named, _other in SAME] + ["BR.1092700000000001"]
    findings = look_up(world.space, texts, actor=operator())
    assert [len(finding.conversations) for finding in findings] == [2] * len(SAME) + [1]


def test_pages_ask_before_holding_nothing_or_choosing_between_people(world):
    pages = world.pages(world.person("security"))
    talk(world, "web", user("42", "Web agent"))
    voice = talk(world, "voice", user("42", "Voice agent"))

    def choices(response):
        return response.context["form"].fields["chosen"].choices

    typed = {"kind": "typed", "value": "nobody@example.com", "reason": "Case 2041"}
    asked = pages.post(HOLDS, typed)
    assert "Nothing is stored for this target" in asked.text
    assert not LegalHold.objects.exists()
    assert pages.post(HOLDS, typed | {"chosen": choices(asked)[0][0]}).status_code == 302

    typed = {"kind": "typed", "value": "42"}
    [_voice, (web, label)] = choices(pages.post(ERASURES, typed))
    assert "Web agent" in label
    preview = pages.post(ERASURES, typed | {"chosen": web}).url
    assert "Voice agent" in pages.get(preview).text
    pages.post(preview, {"reason": "Request 88", "understood": "on"})
    run_erasures()
    assert stored_turn_ids() == ids(voice)


def test_conversation_that_is_named_after_a_phone_is_that_customers(world, officer):
    number = phone("+5531988776655")
    first = turn(conversation_id="553188776655@s.whatsapp.net")
    world.agent.send(first, turn(conversation_id="order-5531988776655"))
    assert len(look_up(world.space, ["+55 31 98877-6655"], actor=operator())[0].conversations) == 1
    assert [target.kind for target in typed_targets(world.space, number["value"]).stored] == ["handle"]

    hold = officer.hold(handle=number)
    world.agent.send(later := turn(conversation_id="whatsapp:+5531988776655"))
    officer.release(officer.hold(conversation_id="another"))
    sweep_next_week()
    assert stored_turn_ids() == ids(first, later)

    officer.release(hold)
    assert officer.api.post("/v1/export", {"handle": number}).json()["counts"]["turns"] == 2
    assert officer.forget(handle=number)["erased"]["turns"] == 2
    # Looking the number up afterwards must not store it again.
    typed_targets(world.space, number["value"])
    assert not HandleLink.objects.exists()


def test_hold_and_erasure_follow_a_user_id_when_its_source_is_renamed(world, officer):
    def spans(number):
        root = agent(1, {"user.id": "u-90210"}, conversation=f"chat-{number}", trace=f"{number:032x}")
        export(world.agent, root)

    spans(1)
    hold = officer.hold(handle=user("u-90210"))
    assert world.api().request("PATCH", f"/v1/sources/{world.source.id}", {"name": "Zap"}).status_code == 200
    spans(2)
    sweep_next_week()
    officer.release(hold)
    assert officer.forget(handle=user("u-90210"))["erased"]["turns"] == 2


def test_upgrade_finds_stored_links_and_widens_the_holds_already_placed(world, officer):
    """Version 0.2.0 keyed links, holds and marks by the handle exactly as it was given."""
    talks = talk_in_pairs(world, SAME)
    talks.append([talk(world, "spelled", phone("+5541999990000"), conversation_aliases=["alias"])])
    world.agent.send(aliased := turn(conversation_id="alias"))
    world.agent.send(named_so := turn(conversation_id="whatsapp:+5541999990000"))
    talk(world, "bystander", phone("+554133330000"))
    HandleLink.objects.update(customer_key=None, value_key=None)
    for named, label in [*((other, "") for _named, other in SAME), (phone("+554199990000"), "+554199990000")]:
        key = handle_key(world.space, normalised(Handle(**named)))
        world.space.legal_holds.create(target_kind="handle", target_key=key, target_label=label)
        HandleMark.objects.create(id=key, space=world.space, held=True)
        Conversation.objects.filter(handle_links__handle_key=key).update(held=True)

    import_module("apps.conversations.migrations.0005_key_stored_links").key_links(apps, None)
    import_module("apps.privacy.migrations.0004_widen_holds").widen_holds(apps, None)

    assert len(look_up(world.space, ["u-7781"], actor=operator())[0].conversations) == 2
    later = talk(world, "later", phone("+5521998765432"))
    # Releasing any hold works out afresh what the others cover.
    officer.release(officer.hold(conversation_id="bystander"))
    sweep_next_week()
    assert stored_turn_ids() == ids(later, aliased, named_so, *(record for pair in talks for record in pair))


@given(st.from_regex(r"\+5[245][0-9]{10,11}", fullmatch=True))
def test_every_spelling_of_a_number_has_the_same_spellings(number):
    named = Handle("phone_e164", number)
    assert {standard(spelling) for spelling in spellings(named)} == {standard(named)}
