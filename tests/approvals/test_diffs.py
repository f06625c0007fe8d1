import pytest

from tests.support.records import message, turn


def propose(api, space, document_type, document, **extra):
    body = {
        "space_id": str(space.id),
        "type": document_type,
        "document": document,
        "reason": "Because",
        **extra,
    }
    return api.post("/v1/config/diffs", body)


def approve(api, proposal):
    return api.post(f"/v1/config/diffs/{proposal.json()['diff_id']}/approve")


def test_production_records_only_after_a_second_person_approves(world):
    space = world.production
    agent = world.key(source=world.new_source(space=space))
    assert agent.send(turn()).status_code == agent.send_events(message()).status_code == 404
    assert agent.get("/v1/sdk/profile").json()["features"] == []

    admin = world.api(space=space)
    proposal = propose(admin, space, "features", {"enabled": ["turns"]})
    assert approve(admin, proposal).status_code == 403
    assert approve(world.api(world.person("integration"), space), proposal).status_code == 403
    assert agent.send(turn()).status_code == 404

    assert (
        approve(world.api(world.person("security", space=space), space), proposal).json()["status"]
        == "applied"
    )
    assert agent.send(turn()).status_code == 200


def test_security_may_turn_a_feature_off_alone(world):
    world.configure("features", space=world.production, enabled=["turns"])
    security = world.api(world.person("security"), world.production)
    assert (
        approve(security, propose(security, world.production, "features", {"enabled": []})).status_code == 200
    )


@pytest.mark.parametrize(
    ("change", "sensitive"),
    [
        ({"content_mode": "hash_only"}, False),
        ({"content_mode": "stored"}, True),
        ({"kept_days": 29}, True),
        ({"scenario_days": 181}, True),
        ({"sample_rate": 0.2}, True),
        ({"sample_rate": 0.01}, False),
        ({"required_pins": []}, False),
    ],
)
def test_integrator_approves_only_what_is_not_sensitive(world, change, sensitive):
    base = {"content_mode": "pointer", "sample_rate": 0.1}
    world.configure("recording", base)
    integrator = world.api(world.person("integration"))
    proposal = propose(integrator, world.space, "recording", base | change)
    assert proposal.json()["sensitive"] is sensitive
    assert approve(integrator, proposal).status_code == (403 if sensitive else 200)


def test_naming_a_source_stored_is_sensitive_because_its_spans_would_be(world):
    sources = [{"source_id": str(world.source.id), "content_mode": "stored"}]
    assert propose(world.api(), world.space, "recording", {"sample_rate": 0, "sources": sources}).json()[
        "sensitive"
    ]


def test_stale_diff_never_applies(world):
    admin, version = world.api(), world.space.version_of("recording")
    first = propose(admin, world.space, "recording", {"content_mode": "hash_only"})
    second = propose(admin, world.space, "recording", {"kept_days": 10})
    assert [approve(admin, proposal).status_code for proposal in (first, second, first)] == [200, 409, 409]
    assert propose(admin, world.space, "recording", {}, base_version=version).status_code == 409
    assert world.space.recording.content_mode == "hash_only"


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ({"kept_days": 91}, "document.kept_days"),
        ({"mode": 1}, "document.mode"),
        ([], "document"),
        (None, "document"),
    ],
)
def test_invalid_document_names_its_field(world, document, field):
    response = propose(world.api(), world.space, "recording", document)
    assert (response.status_code, response.json()["detail"].split(":")[0]) == (422, field)
