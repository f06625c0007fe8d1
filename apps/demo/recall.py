"""The shop lets its WhatsApp agent know what the phone line did for a customer."""

from datetime import timedelta

from django.utils import timezone

from apps.access.gate import KeyHolder
from apps.approvals.services import approve
from apps.conversations.handles import Handle
from apps.conversations.selectors import anchor_of
from apps.demo.agents import sales_pins
from apps.demo.company import Company
from apps.demo.recorder import TurnRecorder
from apps.demo.traffic import LONGEST_TALK, Traffic
from apps.recall.packs import read_pack
from apps.recall.release import Ask
from apps.spaces.services.sources import edit_source

CALLER_PHONE = "+12025550177"
RULES = [
    {"purpose": "sales", "kinds": ["message"], "from": "source", "min_verification": "V0"},
    {"purpose": "sales", "kinds": ["action", "handoff"], "from": "any", "min_verification": "V1"},
]


def allow_recall(company: Company) -> None:
    edit_source(company.key("sales").source, {"purposes": ["sales"]}, actor=company.people["admin"].actor)
    reason = "Sales should know of a credit that the phone line gave, but not what was said on the call."
    approve(company.propose("policy", reason, rules=RULES), approver=company.people["security"])


def remember_a_call(company: Company, traffic: Traffic, ago: int) -> None:
    call = traffic.talk("voice", timezone.now() - timedelta(hours=1), CALLER_PHONE)
    call.hear("My tent arrived with a broken pole.")
    call.write("ai_agent", "I'm sorry about that. I have put a $30 credit on your account.")
    call.write("human_agent", "Second claim this year.")
    call.messages[-1]["visibility"] = "internal"
    call.write("ai_agent", "")
    credit = {"operation": "credit", "result": "$30 for a broken tent pole"}
    call.messages[-1] |= {"kind": "action", "action": credit, "content": None}
    traffic.send("voice", [call])

    chat = traffic.talk("sales", timezone.now() - LONGEST_TALK, CALLER_PHONE)
    chat.hear("Can I put my credit towards a daypack?")
    chat.messages[-1]["verification_hint"] = "V1"
    traffic.send("sales", [chat])
    key = company.key("sales")
    ask = Ask(
        key.source, Handle("phone_e164", CALLER_PHONE), anchor_of(key.source.space, chat.id, None), "V1"
    )
    _decision, pack = read_pack(ask, "chat", None, actor=KeyHolder(key).actor)
    assert pack, "the rules release the credit"
    take = TurnRecorder(chat, "shopper", sales_pins(ago))
    take.read_pack(pack.etag, pack.text)
    take.think(2600, 620)
    take.end("Yes. The $30 credit from your call an hour ago comes off at checkout.")
    traffic.send("sales", [chat])
