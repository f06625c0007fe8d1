"""A new field fails here until someone says whether it is customer text, a reference or opaque."""

from typing import Annotated, Any, get_args

import msgspec
import pytest
from msgspec import Meta

from apps.conversations.items import StoredItem
from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from apps.core.classified import Opaque, Reference, Rule, Text, drop_text, rewrite
from apps.core.classified.shapes import members_of
from apps.core.wire import Wire, matching
from apps.otel.parts import Part
from apps.replay.assertions import Assertion
from apps.replay.models import Run
from apps.turns.models import Cohort
from apps.turns.records.record import TurnRecord
from tests.replay.support import case_of, report, scenario_of
from tests.support.records import CARD, message, turn

STORED = [TurnRecord, *get_args(StoredItem), Part, Assertion]


def unclassified(struct, inherited=None):
    for member in members_of(struct, inherited):
        for shape in member.shape.parts():
            if shape.is_free and shape.category is None:
                yield f"{struct.__name__}.{member.name}"
            for inner in shape.structs:
                yield from unclassified(inner, shape.category)


@pytest.mark.parametrize("struct", STORED, ids=lambda struct: struct.__name__)
def test_every_field_that_can_hold_a_string_is_classified(struct):
    assert list(unclassified(struct)) == [], "Wrap its type in Text, Reference or Opaque."


class Line(Wire):
    said: Text[str]


class Example(Wire):
    key: Opaque[str]
    name: Reference[Annotated[str, Meta(max_length=12)]]
    code: Reference[Annotated[str, matching("[a-z_]+")]] | None = None
    counts: Reference[dict[str, int]] = {}
    lines: list[Line] = []
    forgotten: dict[str, Any] = {}


def test_field_that_nobody_classified_is_reported_and_treated_as_text():
    assert set(unclassified(Example)) == {"Example.forgotten"}
    example = Example("key", "name", lines=[Line("hello")], forgotten={"diet": "vegan"})
    drop_text(example)
    assert example == Example("key", "name")


def test_rewritten_struct_still_reads_back():
    def erase(text):
        return text.replace("ana", "[erased]").replace("bia", "[erased]")

    example = Example("ana", "ana and ana", "to_ana", {"ana": 1, "bia": 2}, [Line("ana")])
    rewrite(example, Rule(lambda value, _name: erase(value), erase))
    assert msgspec.json.decode(msgspec.json.encode(example), type=Example) == Example(
        "ana", "[erased] and", "to_erased", {"[erased]": 1, "[erased]_2": 2}, [Line("[erased]")]
    )


def test_names_references_and_pins_of_a_record_are_masked(world):
    sent = turn(
        agent={"name": f"cartão {CARD}"}, build={"pins": {"prompts": {"store": "password: hunter22"}}}
    )
    sent["calls"][1] |= {
        "effect_key": f"charge {CARD}",
        "observations": [{"ref": "card:bank:4111111111111111", "fields": {"paid": True}}],
    }
    world.agent.send(sent)
    record = world.agent.get(f"/v1/turns/{sent['turn_id']}").json()["record"]
    assert record["calls"][1]["effect_key"] == "charge [withheld:card ****1111]"
    assert record["calls"][1]["observations"] == [
        {"ref": "card:bank:[withheld:card_****1111]", "fields": {"paid": True}}
    ]
    cohort = Cohort.objects.get()
    assert record["agent"]["name"] == cohort.agent == "cartão [withheld:card ****1111]"
    assert record["build"]["pins"] == cohort.pins == {"prompts": {"store": "password: [withheld:password]"}}


def test_references_that_only_speak_of_secrets_stay_as_they_are(world):
    sent = turn(build={"pins": {"prompts": {"password_reset": "v3", "api_key": "2024"}}})
    sent["calls"][1] |= {
        "name": "reset_password",
        "effect_key": "password_reset:shop:1042",
        "observations": [{"ref": "pin:maps:8841", "fields": {}}],
    }
    world.agent.send(sent)
    record = world.agent.get(f"/v1/turns/{sent['turn_id']}").json()["record"]
    assert record["build"] == sent["build"]
    assert record["calls"][1].items() >= sent["calls"][1].items()


def test_references_of_an_event_are_masked(world):
    world.agent.send_events(message(object_refs=[f"card {CARD}"], voice={"end_reason": "senha: hunter22"}))
    event = open_message(Message.objects.get())
    assert event.object_refs == ["card [withheld:card ****1111]"]
    assert event.voice.end_reason == "senha: [withheld:password]"


def test_build_with_a_masked_pin_still_replays_and_its_run_is_masked(world):
    pins = {"model": "m1", "prompts": {"store": "password: hunter22"}}
    scenario = scenario_of(world, turn(build={"pins": pins}))
    assert case_of(world, scenario["turn_ids"][0], pins).status_code == 200
    assert report(world, scenario, pins=pins).status_code == 201
    assert Run.objects.get().pins["prompts"] == {"store": "password: [withheld:password]"}
