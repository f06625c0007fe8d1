"""The real SDK, asking for what this server does not keep: opt-outs, effects and files."""

import hashlib
import hmac
import json
import time

import pytest
from niadra import phone
from niadra.integrations.whatsapp import parse_webhook

from apps.conversations.models import Message
from apps.conversations.selectors import conversation_key, open_message
from tests.replay.support import case_of
from tests.support.agents import BUILD, sdk_client
from tests.support.records import PHONE

pytestmark = pytest.mark.one_database


@pytest.fixture
def sdk(live_world):
    with sdk_client(live_world.agent.credential, live_world.url) as client:
        yield client


def test_sdk_gets_no_permission_that_needs_opt_outs_or_effects(live_world, sdk):
    # A slow answer would also make the SDK say no, so the answer itself is checked too.
    assert live_world.agent.get("/v1/suppressions/salt").json()["code"] == "no_suppression_list"
    sdk._read_suppressions(30)
    allowed = {
        purpose: sdk.may_contact(phone(PHONE), purpose)
        for purpose in ("marketing", "collection", "newsletter", "service")
    }
    assert allowed == {"marketing": False, "collection": False, "newsletter": False, "service": True}

    with sdk.conversation("c-1", subject=phone(PHONE), agent_id="support") as chat:

        def check(**asked):
            result = chat.check("offer", timeout=30, **asked)
            return result.decision, result.reasons, result.effect

        deferred, unchecked = ("defer", ["unavailable"], None), ("allow", ["unchecked"], None)
        assert check(purpose="marketing") == check(purpose="newsletter") == deferred
        assert check(purpose="service") == check(purpose="marketing", direction="inbound") == unchecked
        chat.declare.effect("refund:1042", "done")
        assert check(purpose="service", effect_key="refund:1042") == deferred
        assert not chat.claim(timeout=30).held
        assert not chat.verify_claim("order:shop:1042", "total", 10, budget=30).claim_safe


def from_whatsapp(kind, **media):
    message = {"id": f"wamid.{kind}", "from": PHONE[1:], "timestamp": int(time.time()), "type": kind}
    value = {"messages": [message | {kind: {"id": "1"} | media}]}
    body = json.dumps({"entry": [{"changes": [{"value": value}]}]}).encode()
    signature = hmac.new(b"secret", body, hashlib.sha256).hexdigest()
    return parse_webhook(body, {"X-Hub-Signature-256": f"sha256={signature}"}, "secret")[0]


def test_voice_note_and_photo_become_messages_that_say_the_file_is_not_kept(live_world, sdk):
    def record(chat, message, content_type):
        upload = sdk.upload_media(b"the bytes", content_type, subject=message.subject)
        assert upload.media_ref == "not-kept"
        assert message.record(chat, upload=upload)

    photo, voice_note = from_whatsapp("image", caption="It is cracked"), from_whatsapp("audio", voice=True)
    with sdk.conversation("c-1", subject=photo.subject, agent_id="support") as chat:
        record(chat, photo, "image/jpeg")
        record(chat, voice_note, "audio/ogg")
        with chat.turn(build=BUILD) as turn:
            chat.agent("Sorry to hear that.")
    assert sdk.flush(60)

    space = live_world.space
    page = live_world.pages().get(f"/s/{space.slug}/conversations/{conversation_key(space, 'c-1')}/").text
    for words in ("A voice note", "The sound is not kept", "The picture is not kept", "It is cracked"):
        assert words in page
    assert "not-kept" not in page
    # An erasure lists the files in the sender's own store, and there are none.
    contents = [open_message(message).content for message in Message.objects.filter(kind="message")]
    assert [content.stored_elsewhere for content in contents] == [None] * 3
    case = case_of(live_world, turn.turn_id, BUILD.model_dump(exclude_defaults=True)).json()
    assert {"[audio]", "It is cracked"} == {entry["text"] for entry in case["history"]}
