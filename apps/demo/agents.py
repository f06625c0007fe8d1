"""What each of the shop's agents does in a conversation. `ago` is how many days before today it took place."""

from apps.core.crypto.canonical import digest
from apps.demo.prompts import INSTRUCTIONS, SEARCH_TOOL, finds, says, searches
from apps.demo.recorder import Json, Talk, TurnRecorder, random_id
from apps.otel.spans import Span
from apps.turns.records.details import Failure

CATALOGUE = {
    "rain jacket": [("Ridge shell", "189.00"), ("Drizzle light", "99.00"), ("Storm pro", "279.00")],
    "tent for two": [("Pine 2", "249.00"), ("Summit 2 ultralight", "429.00"), ("Meadow 2", "159.00")],
    "daypack": [("Trail 22", "79.00"), ("Commuter 18", "65.00"), ("Alpine 30", "119.00")],
    "sleeping bag": [("Ember down", "219.00"), ("Camp synthetic", "89.00"), ("Frost winter", "349.00")],
}
# The days on which the prompt `sales` v13 was live. It tells the agent to quote a lower price.
BAD_PROMPT_DAYS = (3, 4)
CARRIER_OUTAGE_DAY = 13
# Only the latest days have errors and prompts, which keeps the demo quick to make.
TRACED_DAYS = 5


def sales_pins(ago: int) -> Json:
    prompt = "v13" if ago in BAD_PROMPT_DAYS else "v12" if ago <= 20 else "v11"
    return {
        "model": "large-3" if ago <= 10 else "large-2",
        "prompts": {"sales": prompt},
        "tool_schemas": {"search_products": digest("search_products")},
    }


def sell(talk: Talk, ago: int, *, misquote: bool = False) -> None:
    chance, pins = talk.chance, sales_pins(ago)
    pace = 620 if pins["model"] == "large-3" else 980
    wanted = chance.choice(list(CATALOGUE))
    items = [
        {"ref": f"product:shop:{name.lower().replace(' ', '-')}", "name": name, "price": price}
        for name, price in CATALOGUE[wanted]
    ]
    best, exposure = chance.choice(items), random_id(chance)

    question, query = f"Hi, I'm looking for a {wanted}. What do you have?", {"query": wanted, "limit": 3}
    talk.hear(question)
    take = TurnRecorder(talk, "shopper", pins, reads=[{"surface": "agent_state", "version": "1"}])
    take.think(2400, pace)
    if traced := ago < TRACED_DAYS:
        history = [says("system", INSTRUCTIONS[pins["prompts"]["sales"]]), says("user", question)]
        take.trace(messages=history, tools=[SEARCH_TOOL], output=[searches(query)])
    seen = {"source": "live", "source_observed_at": talk.at}
    search = take.use(
        "search_products",
        query,
        {"items": items},
        180,
        shown={"cards": [{"title": item["name"], "subtitle": f"${item['price']}"} for item in items]},
        observations=[
            {"ref": item["ref"], "fields": {"price": item["price"]}, "provenance": seen} for item in items
        ],
    )
    take.think(3100, pace)
    misquote = misquote or (ago in BAD_PROMPT_DAYS and chance.random() < 0.3)
    price = f"{float(best['price']) - 20:.2f}" if misquote else best["price"]
    reply = f"Here are three. I'd pick the {best['name']}, at ${price}."
    if traced:
        history = [*history, searches(query), finds({"items": items})]
        take.trace(messages=history, tools=[SEARCH_TOOL], output=[says("assistant", reply)])
    take.record["claims"].append(
        {
            "category": "price",
            "class": "money",
            "span": [reply.index("$"), len(reply) - 1],
            "value": {"amount": price, "unit": "USD"},
            "verdict": "mismatch" if misquote else "matched",
            "action": "warn" if misquote else "none",
            "evidence": {"call_id": search, "ref": best["ref"], "field": "price"},
        }
    )
    listed = [
        {"pos": place, "ref": item["ref"], "shown": {"price": item["price"]}}
        for place, item in enumerate(items, 1)
    ]
    take.record["interactions"].append(
        {
            "kind": "presented",
            "exposure_id": exposure,
            "list_id": "results",
            "delivered_at": talk.at,
            "items": listed,
        }
    )
    take.flag("guard_acted", misquote)
    take.end(reply)
    if misquote or chance.random() < 0.6:
        _check_stock(talk, pins, pace, best, exposure)


def _check_stock(talk: Talk, pins: Json, pace: int, item: Json, exposure: str) -> None:
    talk.hear(f"Can I pick the {item['name']} up today?")
    take = TurnRecorder(talk, "shopper", pins)
    take.record["interactions"].append(
        {"kind": "engaged", "ref": item["ref"], "how": "mention", "exposure_id": exposure}
    )
    take.think(3300, pace)
    asked = talk.at
    helper = TurnRecorder(
        talk, "stock-checker", {"model": "small-1", "prompts": {"stock": "v2"}}, take, kind="action"
    )
    helper.think(700, 260)
    left = talk.chance.randint(0, 9)
    helper.use("store_stock", {"ref": item["ref"], "store": "riverside"}, {"on_hand": left}, 120)
    helper.end()
    talk.at = asked
    take.use("ask_stock_checker", {"ref": item["ref"]}, {"store": "Riverside", "on_hand": left}, 600)
    take.think(3600, pace)
    take.flag("negative_feedback", 0.02)
    take.end(
        f"Yes, the Riverside store has {left}." if left else "Not today, sorry. We can ship it by Friday."
    )


def track_order(talk: Talk, ago: int) -> None:
    chance, order = talk.chance, str(talk.chance.randint(41000, 49999))
    pins = {"model": "large-2", "prompts": {"orders": "v5" if ago <= 12 else "v4"}}
    talk.hear(f"Where is order {order}? It should have arrived by now.")
    take = TurnRecorder(talk, "orders", pins)
    take.think(1700, 850)
    found = take.use(
        "find_order", {"order": order}, {"order": order, "status": "shipped", "total": "189.00"}, 90
    )
    if chance.random() < (0.6 if ago == CARRIER_OUTAGE_DAY else 0.06):
        for attempt in (1, 2):
            failure = {"status": "timeout", "attempt": attempt, "parent_call_id": found}
            take.use(
                "carrier_tracking",
                {"order": order},
                {"error": "The carrier did not answer."},
                3000,
                **failure,
            )
            if ago < TRACED_DAYS:
                take.trace(error=Failure("ReadTimeout", "The carrier's tracking service did not answer."))
        take.record["coordination"].append({"decision_id": random_id(chance), "decision": "handoff_to"})
        take.flag("handoff")
        take.end("I can't reach the carrier right now, so I'm passing you to a colleague.")
        return
    take.use(
        "carrier_tracking",
        {"order": order},
        {"state": "in transit", "days_left": 2},
        420,
        parent_call_id=found,
    )
    take.think(2100, 850)
    take.end("It is with the carrier and should arrive in 2 days.")
    if chance.random() < 0.3:
        # This is a card network's test number, which shows the masking at work.
        talk.hear("That's too late. Please refund my card, 4111 1111 1111 1111.")
        take = TurnRecorder(talk, "orders", pins)
        take.think(2300, 850)
        effect = f"refund:{order}"
        take.use(
            "refund",
            {"order": order, "card": "4111 1111 1111 1111"},
            {"refunded": "189.00"},
            700,
            effect_key=effect,
        )
        take.record["effects"].append({"key": effect, "state": "done"})
        take.end("Done. $189.00 will be back on your card within 5 days.")


def answer_call(talk: Talk, ago: int) -> None:
    for question, tool, result, reply in (
        (
            "What time does the Riverside store close?",
            "store_hours",
            {"closes": "20:00"},
            "At eight tonight.",
        ),
        (
            "Can I book a boot fitting?",
            "book_fitting",
            {"slot": "17:30"},
            "You're booked for half past five.",
        ),
    )[: talk.chance.randint(1, 2)]:
        talk.hear(question)
        take = TurnRecorder(talk, "voice", {"model": "small-1", "prompts": {"voice": "v7"}})
        take.think(1100, 300)
        take.use(tool, {"store": "riverside"}, result, 110)
        if take.flag("truncated", 0.07):
            take.record["completeness"] = "partial"
        take.end(reply)


def send_invoice(talk: Talk, ago: int) -> None:
    invoice = f"INV-{talk.chance.randint(10000, 99999)}"
    talk.hear(f"Please send me a copy of invoice {invoice}.")
    cost = {"usd": round(talk.chance.uniform(0.004, 0.009), 6)}
    # It pins no prompt, and reports its own cost.
    take = TurnRecorder(talk, "billing", {"model": "large-2"}, task_id=invoice, cost=cost)
    take.think(1500, 1100)
    take.use("render_invoice", {"invoice": invoice}, {"pages": 1}, 900)
    take.end("Your invoice is attached.")


def answer_question(talk: Talk) -> list[Span]:
    """This agent has no SDK, only OpenTelemetry."""
    chance, start = talk.chance, int(talk.at.timestamp() * 1000) * 10**6
    shared = {"service.name": "help-centre", "service.version": "3.1.0", "gen_ai.conversation.id": talk.id}
    search = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search_articles",
        "gen_ai.tool.call.arguments": '{"query": "return window"}',
        "gen_ai.tool.call.result": '[{"title": "Returns", "summary": "Within 60 days, unused."}]',
    }
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small-1",
        "gen_ai.usage.input_tokens": chance.randint(900, 1600),
        "gen_ai.usage.output_tokens": chance.randint(40, 160),
    }
    trace, spans = f"{chance.getrandbits(128):032x}", []
    for attributes in (search, chat):
        end = start + chance.randint(150, 700) * 10**6
        spans.append(
            Span(
                trace, f"{chance.getrandbits(64):016x}", "", start, end, False, False, shared | attributes, []
            )
        )
        start = end
    return spans
