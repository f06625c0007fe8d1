"""Who had access, now and on earlier days."""

import random
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from apps.access.bindings import Binding, grant_role
from apps.access.gate import Person
from apps.access.models import AccessRequest, PersonalToken, User
from apps.access.rules import Role
from apps.access.services import people, tokens
from apps.audit.actors import Actor, operator
from apps.audit.models import DayOfUse, Receipt
from apps.audit.uses import note_use
from apps.reviews.entries import Gap
from apps.reviews.inventory import take_inventory
from apps.spaces.models import Key
from apps.spaces.services import keys
from tests.support.sign_in import apply_requests
from tests.support.tampering import guards_off

DAY = timedelta(days=1)


@pytest.fixture
def clock():
    with time_machine.travel(datetime.now(UTC).replace(hour=12) + DAY) as traveller:
        yield traveller


def today():
    return datetime.now(UTC).date()


def entry(identifier, as_of=None):
    return next((one for one in take_inventory(as_of).entries if one.id == str(identifier)), None)


def gaps(as_of=None):
    return {gap.code for gap in take_inventory(as_of).gaps}


def facts(inventory):
    return [
        (
            one.id,
            one.name,
            one.holder,
            one.last_use,
            {(r.name, r.space, r.source, r.granted_by) for r in one.rights},
        )
        for one in inventory.entries
    ]


@pytest.mark.parametrize("seed", [1, 2])
def test_each_earlier_day_reads_as_it_did_on_that_day(world, clock, seed):
    chance, space, seen = random.Random(seed), world.space, {}
    users = [world.person("review") for _ in range(3)]
    roles = [Binding(Role.ANALYSIS), Binding(Role.INTEGRATION, space.id), Binding(Role.REVIEW)]
    roles.append(Binding(Role.VENDOR, None, [world.source.id]))

    def live(model):
        return [row for row in model.objects.order_by("created_at") if row.status == "active"]

    def act(actor):
        user = User.objects.get(id=chance.choice(users).id)
        credential = chance.choice(live(Key) + live(PersonalToken) + [None])
        match chance.randrange(8), credential:
            case 0 | 1, _:
                people.set_roles(user, chance.sample(roles, chance.randint(1, 3)), actor=actor)
            case 2, _:
                (people.deactivate if user.is_active else people.reactivate)(
                    user, reason="Moved", actor=actor
                )
            case 3, _ if user.is_active:
                tokens.issue_token(user, space, days=chance.randint(1, 5), actor=actor)
            case 4, Key(replaced_by=""):
                keys.rotate_key(credential, grace=chance.randint(0, 2) * DAY, actor=actor)
            case 4, PersonalToken():
                tokens.revoke_token(credential, actor=actor)
            case _, Key() | PersonalToken():
                note_use(credential)

    for day in range(10):
        for _ in range(6):
            clock.shift(timedelta(minutes=7))
            act(Actor("operator", "x", f"operator of day {day}"))
        clock.move_to(datetime.now(UTC).replace(hour=23, minute=59, second=50))
        seen[today()] = facts(take_inventory())
        clock.shift(timedelta(hours=1))
    assert len({repr(day) for day in seen.values()}) == 10
    assert {day: facts(take_inventory(day)) for day in seen} == seen
    assert gaps(min(seen)) == set()


def test_sign_ins_and_real_requests_are_remembered_by_day(world, clock):
    api, first_day = world.api(), today()
    token, key = PersonalToken.objects.get(), world.source.keys.get()
    for _day in range(2):
        clock.shift(DAY)
        world.pages()
        api.get("/v1/roles")
        world.agent.get("/v1/sdk/profile")
    for identifier in (world.admin.id, token.id, key.id):
        never = entry(identifier, first_day).last_use
        assert (never.at, never.known) == (None, True)
        assert entry(identifier, first_day + DAY).last_use.at.date() == first_day + DAY
        assert entry(identifier).last_use.at.date() == today()


def test_a_use_that_an_earlier_release_overwrote_is_not_known(world, clock):
    key, day = world.source.keys.get(), today()
    clock.shift(3 * DAY)
    world.agent.get("/v1/sdk/profile")
    DayOfUse.objects.all().delete()
    for _before_and_after_the_next_use in range(2):
        assert not entry(key.id, day).last_use.known
        clock.shift(DAY)
        world.agent.get("/v1/sdk/profile")
    assert entry(key.id, day + 3 * DAY).last_use.at.date() == day + 3 * DAY
    assert gaps(day) == {"last_use"}


def test_changes_made_in_the_database_are_shown_and_said(world, clock):
    user, day = world.person("review"), today()
    clock.shift(DAY)
    grant_role(user, Role.SECURITY, world.production, granted_by="nobody")
    assert {right.name for right in entry(user.id).rights} == {"review", "security"}
    assert gaps() == gaps(day) == {"unexplained_roles"}
    with guards_off():
        Receipt.objects.filter(target=f"person:{user.id}").update(actor_label="someone else")
    assert "damaged_receipts" in gaps(day)
    assert "fail their check" in world.pages().get("/people/access/").text


@pytest.mark.parametrize("as_of", ["9999-12-31", "yesterday", "2026-02-30"])
def test_a_day_that_cannot_be_answered_is_refused(world, as_of):
    assert world.api().get("/v1/access", as_of=as_of).status_code == 422
    page = world.pages().get("/people/access/", {"as_of": as_of})
    assert page.context["form"].errors["as_of"] and "Review this list" not in page.text


def test_a_day_before_the_console_says_so(world):
    answer = world.api().get("/v1/access", as_of="0001-01-01").json()
    assert (answer["entries"], answer["gaps"][0]["code"]) == ([], "before_start")
    assert world.api().post("/v1/access-reviews", {"as_of": "2020-01-01"}).status_code == 422
    assert "no accounts yet" in world.pages().get("/people/access/", {"as_of": "0001-01-01"}).text


def test_what_waits_for_a_second_person_is_listed_only_from_its_approval(world, clock):
    reviewer = world.person("security")
    admin, second = (world.api(user, world.production) for user in (world.admin, reviewer))
    for api in (admin, second):
        api.get("/v1/roles")
    source = world.new_source(space=world.production, audience="analyst")
    key_id = admin.post(f"/v1/sources/{source.id}/keys", {"scopes": ["admin"]}).json()["key"]["key_id"]
    robot = people.add_service_account("ci", [Binding(Role.INTEGRATION)], actor=Person(world.admin).actor)
    asked_on = today()
    assert entry(key_id) is entry(robot.id) is None
    clock.shift(DAY)
    for request in AccessRequest.objects.all():
        assert second.post(f"/v1/requests/{request.id}/approve", {}).status_code == 200
    world.api(robot).get("/v1/config/recording")
    tokens.revoke_token(robot.tokens.get(), actor=operator())
    clock.shift(DAY)
    assert entry(key_id, asked_on) is entry(robot.id, asked_on) is None
    assert Gap("pending_requests", 2) in take_inventory(asked_on).gaps
    for day in (asked_on + DAY, None):
        rights = [*entry(key_id, day).rights, *entry(robot.id, day).rights]
        assert {(one.granted_by, one.approved_by) for one in rights} == {(world.admin.email, reviewer.email)}
        assert (entry(robot.id, day).kind, entry(robot.id, day).last_use.at.date()) == (
            "service_account",
            asked_on + DAY,
        )
    assert gaps() == set()

    overridden = admin.post(f"/v1/sources/{source.id}/keys", {"scopes": ["admin"]}).json()["key"]["key_id"]
    apply_requests()
    assert entry(overridden).rights[0].approved_by == operator().label
