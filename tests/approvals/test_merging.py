import json
from uuid import UUID

from hypothesis import given
from hypothesis import strategies as st

from apps.approvals.changes import json_difference
from apps.approvals.merging import carry_over
from apps.spaces.documents import CONTENT_MODES, PINS, parse

MODES = st.sampled_from(CONTENT_MODES)
NAMES = st.sampled_from(["a", "endpoints", "sources"])
BODIES = {
    "recording": st.fixed_dictionaries(
        {
            "content_mode": MODES,
            "kept_days": st.integers(7, 9),
            "required_pins": st.lists(st.sampled_from(PINS)),
            "normalizers": st.dictionaries(NAMES, st.lists(st.sampled_from(["/a", "/b"]))),
            "sources": st.dictionaries(st.integers(1, 3), MODES).map(
                lambda own: [{"source_id": str(UUID(int=key)), "content_mode": own[key]} for key in own]
            ),
        }
    ),
    "features": st.fixed_dictionaries({"enabled": st.lists(st.sampled_from(["turns", "notifications"]))}),
    "policy": st.fixed_dictionaries(
        {
            "history_days": st.integers(6, 8),
            "rules": st.lists(
                st.fixed_dictionaries(
                    {
                        "purpose": NAMES,
                        "kinds": st.lists(st.sampled_from(["message", "action"]), min_size=1),
                        "from": st.sampled_from(["source", "any"]),
                        "min_verification": st.just("V1"),
                    }
                ),
                max_size=3,
            ),
        }
    ),
    "measurement": st.fixed_dictionaries(
        {
            "prices": st.dictionaries(
                NAMES, st.fixed_dictionaries({"input": st.integers(0, 2), "output": st.integers(0, 2)})
            )
        }
    ),
    "webhook-endpoints": st.lists(
        st.fixed_dictionaries(
            {
                "endpoint_id": NAMES,
                "url": st.sampled_from(["https://a.example", "https://b.example"]),
                "event_types": st.lists(st.sampled_from(["*", "audit.root"])),
                "enabled": st.booleans(),
            }
        ),
        unique_by=lambda endpoint: endpoint["endpoint_id"],
    ),
}


@st.composite
def three_versions(draw, types=tuple(BODIES)):
    name = draw(st.sampled_from(types))
    return name, *(parse(name, draw(BODIES[name])) for _ in range(3))


@given(three_versions())
def test_an_edit_carries_over_whole_and_once(versions):
    name, base, edited, current = versions
    assert carry_over(name, base=base, edited=edited, current=base) == edited
    assert carry_over(name, base=base, edited=base, current=current) == current
    merged = carry_over(name, base=base, edited=edited, current=current)
    assert carry_over(name, base=base, edited=edited, current=merged) == merged


@given(three_versions(["recording"]))
def test_each_setting_is_the_edit_if_it_was_edited_and_else_the_current_one(versions):
    name, base, edited, current = versions
    merged = carry_over(name, base=base, edited=edited, current=current)

    def settings(document):
        own_modes = (document.own_mode(UUID(int=number)) for number in (1, 2, 3))
        pins = (pin in document.required_pins for pin in PINS)
        paths = (path in document.normalizers.get("a", ()) for path in ("/a", "/b"))
        return document.content_mode, document.kept_days, *paths, *own_modes, *pins

    for was, typed, now, result in zip(*map(settings, (base, edited, current, merged)), strict=True):
        assert result == (now if typed == was else typed)


@given(three_versions())
def test_json_difference_holds_both_documents(versions):
    name, before, after, _ = versions
    lines = json_difference(before, after)
    for left_out, document in (("+", before), ("-", after)):
        assert parse(name, json.loads("".join(line for mark, line in lines if mark != left_out))) == document


def test_paths_that_two_people_add_to_one_tool_both_stay():
    for before in ({}, {"search": ["/at"]}):
        base, edited, current = (
            parse("recording", {"normalizers": {"search": [*before.get("search", []), *added]}})
            for added in ([], ["/mine"], ["/theirs"])
        )
        merged = carry_over("recording", base=base, edited=edited, current=current)
        assert merged.normalizers == {"search": [*before.get("search", []), "/mine", "/theirs"]}
