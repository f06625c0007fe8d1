"""Two requests at once, each on its own PostgreSQL connection."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.rules import Role
from apps.access.selectors import live_tokens, organisation_admins
from apps.access.services.invitations import accept, invite
from apps.access.services.people import deactivate, set_roles
from apps.access.services.tokens import issue_token
from apps.audit.actors import operator
from apps.core.errors import Problem
from apps.spaces.models import Key, Source
from apps.spaces.services.keys import issue_key, rotate_key
from apps.spaces.services.sources import revoke_source
from tests.support.world import World

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]
ROUNDS = 5


def refusals(*acts):
    """Runs the acts together, and returns the statuses of those that were refused."""
    start = Barrier(len(acts))

    def run(act):
        connection.ensure_connection()
        start.wait()
        try:
            act()
        except Problem as problem:
            return problem.status
        finally:
            connection.close()

    with ThreadPoolExecutor(len(acts)) as pool:
        return list(filter(None, pool.map(run, acts)))


def demoting(user, by):
    return lambda: set_roles(user, [Binding(Role.REVIEW)], actor=Person(by).actor)


def deactivating(user, by):
    return lambda: deactivate(user, reason="Race", actor=Person(by).actor)


@pytest.mark.parametrize(
    ("first", "second"), [(demoting, demoting), (demoting, deactivating), (deactivating, deactivating)]
)
def test_two_admins_removing_each_other_leave_one(first, second):
    world = World()
    for _ in range(ROUNDS):
        one, other = organisation_admins().get(), world.person("admin")
        assert refusals(first(one, other), second(other, one)) == [409]
        assert organisation_admins().count() == 1


def test_no_token_slips_past_a_deactivation():
    world = World()
    for user in [world.person("review") for _ in range(ROUNDS)]:
        refusals(
            deactivating(user, world.admin),
            lambda user=user: issue_token(user, world.space, actor=operator()),
        )
        assert not live_tokens(user).exists()


def test_an_invitation_is_used_once():
    _user, link = invite("new@example.com", [Binding(Role.ADMIN)], actor=operator())
    assert refusals(*[lambda: accept(link.token, password="a long enough phrase")] * 2) == [404]


def test_a_key_is_rotated_once():
    key_id = World().source.keys.get().id
    assert refusals(*[lambda: rotate_key(Key.objects.get(id=key_id), actor=operator())] * 2) == [409]
    assert Key.objects.count() == 2


def test_no_key_slips_past_its_sources_revocation():
    world = World()
    for source in [world.new_source() for _ in range(ROUNDS)]:
        key = issue_key(source, actor=operator()).key
        refusals(
            lambda key=key: revoke_source(
                Source.objects.get(id=key.source_id), reason="Race", actor=operator()
            ),
            lambda key=key: issue_key(Source.objects.get(id=key.source_id), actor=operator()),
            lambda key=key: rotate_key(Key.objects.get(id=key.id), actor=operator()),
        )
        assert not source.keys.filter(revoked_at=None).exists()
