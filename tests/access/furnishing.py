"""One real object of each kind that a route can name. A route with a new kind of object adds it here."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.models import Identity, PersonalToken
from apps.access.rules import Role
from apps.access.services import requests
from apps.access.services.guarded_keys import hand_out
from apps.access.services.invitations import invite
from apps.access.services.people import add_service_account, deactivate, reset_second_factor
from apps.approvals.services import propose
from apps.audit.actors import operator
from apps.complaints.readings import grant
from apps.complaints.referrals import refer
from apps.conversations.selectors import conversation_key
from apps.privacy.erasure import run_erasures
from apps.reviews.services import decide, sign_off, start_review
from apps.spaces.documents import as_json
from apps.spaces.services.keys import issue_key
from apps.webhooks.models import Delivery
from tests.problems.support import problems
from tests.replay.support import CALLED, report, scenario_of
from tests.support.privacy import CUSTOMER
from tests.support.records import message, turn


def furnish(world, word):
    """Fills the world's sandbox, with `word` in its texts, and returns the objects' ids by name.

    The world gains an `owner`, who is an admin of this project's two spaces and of nothing else.
    """
    world.owner = world.person("admin", space=world.space, also_in=world.production)
    space, api = world.space, world.api(world.owner)
    objects = {
        "space": space.slug,
        "space_id": space.id,
        "production": world.production.slug,
        "project_id": world.project.id,
        "tenant_id": world.project.organisation_id,
        "day": datetime.now(UTC).date(),
        "seq": 1,
    }
    for add in (
        _sources,
        _turns,
        _replay,
        _privacy,
        _webhooks,
        _alerts,
        _diffs,
        _people,
        _requests,
        _readings,
    ):
        objects |= add(world, api, word, objects)
    return {name: str(value) for name, value in objects.items()}


def _answer(response):
    assert response.status_code < 300, response.text
    return response.json()


def _sources(world, api, word, objects):
    source = world.new_source(f"{word} agent")
    world.key("track", source=source)
    return {"source_id": source.id, "key_id": source.keys.get().id}


def _turns(world, api, word, objects):
    conversation_id = f"conversation-of-{world.project.slug}"
    shared = {
        "conversation_id": conversation_id,
        "agent": {"name": f"{word}-agent"},
        "result": {"said": word},
    }
    kept, short = turn(flags=["error"], **shared), turn(**shared)
    assert _answer(world.agent.send(kept, short))["accepted"] == 2
    _answer(world.agent.send_events(message(f"Where is my {word}?", conversation_id=conversation_id)))
    key = conversation_key(world.space, conversation_id)
    return {
        "conversation_id": conversation_id,
        "key": key,
        "turn_id": kept["turn_id"],
        "short_turn_id": short["turn_id"],
        "problem_id": problems()[-1].id,
        "position": 1,
        "blob_key": "b:2",
        "unsent_turn": json.dumps(turn()),
        "unsent_message": json.dumps(message()),
        "referral_id": refer(world.space, key, "hold", reason=word, actor=operator()).id,
    }


def _replay(world, api, word, objects):
    replayed = turn(conversation_id="replayed", result={"said": word})
    scenario = scenario_of(world, replayed, turn(conversation_id="replayed", build={}), name=word)
    return {
        "scenario_id": scenario["scenario_id"],
        "scenario_turn_id": scenario["turn_ids"][0],
        "assertion_id": CALLED,
        "run_id": _answer(report(world, scenario))["run_id"],
    }


def _privacy(world, api, word, objects):

    hold = api.post("/v1/legal-holds", {"conversation_id": "held", "reason": word})
    _answer(world.agent.send(turn(conversation_id="erased", mode="pointer")))
    erasure = api.post("/v1/forget", {"target": "conversation", "conversation_id": "erased", "reason": word})
    run_erasures()
    period = {"since": "2020-01-01T00:00:00Z", "until": "2020-01-02T00:00:00Z"}
    drop = api.post("/v1/retention/drops", {"source_id": str(objects["source_id"]), "reason": word, **period})
    reviewer = world.pages(world.person("security", space=world.space))
    preview = reviewer.get(f"/s/{world.space.slug}/erasures/", {"conversation": objects["key"]})
    package = _answer(api.post("/v1/export", {"handle": CUSTOMER}))
    # The routes are called a day later, so that there is a seal.
    world.space.packages.update(expires_at=datetime.now(UTC) + timedelta(days=2))
    return {
        "package_id": package["run_id"],
        "erasure_query": urlsplit(preview.url).query,
        "hold_id": _answer(hold)["hold_id"],
        "request_id": _answer(erasure)["request_id"],
        "drop_id": _answer(drop)["drop_id"],
    }


def _webhooks(world, api, word, objects):
    """No job runs, so nothing is ever sent."""
    endpoint_id = f"endpoint-of-{world.project.slug}"
    entry = {
        "endpoint_id": endpoint_id,
        "url": f"https://{word}.example.test/",
        "event_types": ["turn.flagged"],
    }
    world.configure("webhook-endpoints", [entry])
    _answer(api.post(f"/v1/webhooks/endpoints/{endpoint_id}/secret"))
    _answer(api.post(f"/v1/webhooks/endpoints/{endpoint_id}/test"))
    deliveries = Delivery.objects.filter(space=world.space)
    deliveries.update(status=Delivery.Status.DEAD, next_attempt_at=None, event_type="turn.flagged")
    return {"endpoint_id": endpoint_id, "delivery_id": deliveries.first().id}


def _alerts(world, api, word, objects):
    rule_id, rule = f"rule-of-{world.project.slug}", {"kind": "errors", "threshold": 1, "name": word}
    world.configure("alerts", rules={rule_id: rule})
    figures = {"value": 2, "count": 50, "peak": 2, "started_at": datetime.now(UTC)}
    alert = world.space.alerts.create(rule_id=rule_id, stored_rule=rule, source=world.source, **figures)
    return {"alert_id": alert.id, "rule_id": rule_id, "alert_kind": "cost"}


def _diffs(world, api, word, objects):
    def pending(**members):
        body = as_json(world.space.document("recording")) | members
        return propose(world.space, "recording", body, reason=word, author=Person(world.owner)).id

    stale = pending(scenario_days=100)
    applied = world.configure("recording", kept_days=40)
    return {
        "type": "recording",
        "version": applied.base_version,
        "stale_diff_id": stale,
        "applied_diff_id": applied.id,
        "diff_id": pending(kept_days=50),
    }


def _people(world, api, word, objects):
    user, gone = world.person("review", space=world.space), world.person("review", space=world.space)
    Identity.objects.create(user=user, issuer="https://sso.example.test", subject=user.email)
    deactivate(gone, reason=word, actor=operator())
    world.api(user)
    return {
        **_reviews(),
        "user_id": user.id,
        "deactivated_user_id": gone.id,
        "service_account_id": add_service_account(
            word, [Binding(Role.ANALYSIS, world.space.id)], actor=operator()
        ).id,
        "invited_user_id": invite(
            f"{word}@example.com", [Binding(Role.REVIEW, world.space.id, [])], actor=operator()
        )[0].id,
        "token_id": PersonalToken.objects.filter(user=world.owner).first().id,
        "users_token_id": user.tokens.get().id,
    }


def _reviews():
    def decided():
        review = start_review(actor=operator())
        return decide(review, {entry.id: "keep" for entry in review.inventory.entries}, actor=operator())

    ready, signed = decided(), decided()
    sign_off(signed, digest=signed.digest(), reason="The quarter", actor=operator())
    return {"review_id": ready.id, "review_digest": ready.digest(), "signed_review_id": signed.id}


def _requests(world, api, word, objects):
    world.api().get("/v1/users/me")  # With the owner, that makes two approvers, and the rule is in force.
    admin, owner = Person(world.admin), Person(world.owner)
    source = world.new_source(f"{word} desk", space=world.production, audience="analyst")
    key = hand_out(lambda: issue_key(source, scopes=["admin"], actor=owner.actor), person=owner).key
    integrator = world.person("integration", space=world.production)
    return {
        "asked_id": reset_second_factor(integrator, reason=word, actor=admin.actor).id,
        "asked_about_owner_id": reset_second_factor(world.owner, reason=word, actor=admin.actor).id,
        "asked_by_owner_id": requests.pending(key=key).get().id,
    }


def _readings(world, api, word, objects):
    askers = world.person("review", space=world.space), world.owner
    waiting, granted = (
        refer(world.space, objects["key"], "reading", reason=word, actor=Person(user).actor)
        for user in askers
    )
    grant(granted, reviewer=Person(world.admin))
    # The routes are called a day later.
    world.space.referrals.filter(id=granted.id).update(readable_until=datetime.now(UTC) + timedelta(days=2))
    return {"reading_id": waiting.id, "granted_reading_id": granted.id}
