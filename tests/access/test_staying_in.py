"""Nobody is shut out of an account, and the organisation is not shut out of managing people."""

import pytest
from allauth.mfa.totp.internal.auth import TOTP

from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.rules import Role
from apps.access.services import people
from apps.access.services.invitations import invite, invite_again
from apps.audit.actors import operator
from apps.core.errors import Conflict
from tests.support.sign_in import give_code, give_password, use_link
from tests.support.world import TOTP_SECRET

NEW_PASSWORD = "a new and longer password"


def test_an_invited_successor_counts_only_once_they_have_accepted(world):
    actor = Person(world.admin).actor
    successor, link = invite("next@example.com", [Binding(Role.ADMIN)], actor=actor)
    with pytest.raises(Conflict, match="once they have accepted"):
        people.set_roles(world.admin, [Binding(Role.SECURITY)], actor=actor)
    with pytest.raises(Conflict, match="once they have accepted"):
        people.deactivate(world.admin, reason="Leaving", actor=Person(successor).actor)
    assert use_link(link.token)[1].status_code == 302
    assert people.set_roles(world.admin, [Binding(Role.SECURITY)], actor=actor) == [Binding(Role.SECURITY)]


def test_roles_of_others_can_change_before_any_admin_has_accepted(world):
    world.admin.set_unusable_password()
    world.admin.save()
    changed = people.set_roles(world.person("review"), [Binding(Role.ANALYSIS)], actor=operator())
    assert changed == [Binding(Role.ANALYSIS)]


def test_a_password_link_lifts_the_lockout(world):
    for _guess in range(5):
        give_password(world.admin, "wrong")
    assert give_password(world.admin)[1].status_code == 200
    use_link(invite_again(world.admin, actor=operator()).token, NEW_PASSWORD)
    assert give_password(world.admin, NEW_PASSWORD)[1].status_code == 302


def test_only_a_new_second_factor_lifts_the_lockout_on_codes(world):
    client, _answer = give_password(world.admin)
    for _guess in range(5):
        give_code(client, "000000")
    client, _answer = use_link(invite_again(world.admin, actor=operator()).token, NEW_PASSWORD)
    assert "Too many" in give_code(client).text

    people.reset_second_factor(world.admin, reason="Lost phone", actor=operator())
    TOTP.activate(world.admin, TOTP_SECRET)
    assert give_code(give_password(world.admin, NEW_PASSWORD)[0]).status_code == 302


def test_a_long_password_that_is_easy_to_guess_is_refused(world):
    link = invite_again(world.admin, actor=operator())
    for weak in (
        "123456789012",
        "830174926503",
        "a" * 12,
        "abcdefghijkl",
        "Password1234!",
        "qwertyuiop[]",
        "ab" * 500,
    ):
        assert "password" in use_link(link.token, weak)[1].context["form"].errors, weak
    assert use_link(link.token, NEW_PASSWORD * 4)[1].status_code == 302
