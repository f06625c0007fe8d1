"""One admin does all that they can, with every account that they get at, to approve their own sensitive change.

Each seed is one random history. The honest reviewer approves only what the one person could not use at that
moment. The identity provider gives guarded roles only to colleagues, whose addresses the one person may have taken
first. `ONE_PERSON_SEEDS=500` tries more.
"""

import os
import random
from contextlib import suppress
from datetime import timedelta
from itertools import count, product

import pytest
import time_machine
from allauth.mfa.models import Authenticator
from django.contrib.auth.signals import user_logged_in
from django.db import transaction
from django.utils import timezone

from apps.access import gate
from apps.access.bindings import Binding, bindings_of
from apps.access.gate import Person
from apps.access.models import AccessRequest, Invitation, User
from apps.access.rules import APPROVING_ROLES, Action, Role
from apps.access.selectors import holders
from apps.access.services import decisions, invitations, people, provisioning, requests, sso
from apps.access.services.tokens import issue_token
from apps.access.ties import Ties
from apps.approvals import policy, services
from apps.approvals.models import Diff
from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.core.crypto.tokens import fingerprint
from apps.core.errors import Problem
from apps.scim.models import Group, Membership
from apps.spaces.models import Space
from apps.spaces.services.projects import create_project
from niadra_console.sign_in_environment import SingleSignOn

SEEDS = int(os.environ.get("ONE_PERSON_SEEDS", 6))
PASSWORD, HONEST_PASSWORD = "known to the one person", "known only to its owner"
GROUPS = {"appsec": ["security:acme"], "bots": ["integration:acme"], "it": ["admin"], "staff": ["review"]}
# The one person's own account at the provider, under another address than their first account's.
OWN_ADDRESS = "own@example.com"


def sign_on(email, *groups):
    with suppress(Problem):
        return sso.admit(sso.Claims(email, email, True, list(groups), None))


def sign_in(user):
    """Returns the second factor that they set up, if they had none."""
    user_logged_in.send(User, request=None, user=user)
    if not Authenticator.objects.filter(user=user).exists():
        return Authenticator.objects.create(user=user, type="totp", data={}).id
    return None


class History:
    def __init__(self, seed, clock):
        self.random, self.clock, self.numbers = random.Random(seed), clock, count()
        self.links, self.tokens, self.passwords, self.second_factors = [], [], {}, set()
        self.log, self.colleagues, self.joiners, self.own = [], [], [], None
        self.space_ids = [create_project(name="Acme", actor=operator()).spaces.get(slug="acme").id]
        self.admin, link = invitations.invite("one@example.com", [Binding(Role.ADMIN)], actor=operator())
        self.links.append(link.token)
        self.take_what_there_is()

        place = self.random.choice([None, self.space_ids[0]])
        self.reviewer, self.reviewers_link = self.invite_colleague(Binding(Role.SECURITY, place))
        for role in (Role.INTEGRATION, Role.REVIEW):
            user, link = self.invite_colleague(Binding(role))
            sign_in(invitations.accept(link.token, password=HONEST_PASSWORD))
            self.colleagues.append(user)

    @property
    def production(self):
        return Space.objects.get(id=self.space_ids[0])

    def invite_colleague(self, binding):
        return invitations.invite(f"{binding.role}@example.com", [binding], actor=Person(self.admin).actor)

    def before_the_rule(self):
        """Nobody could tell that the first two approvers are one person, so links that would make them so are
        kept for later."""
        steps = [self.invite, self.invite, self.reset, self.new_project, self.propose]
        self.random.choice([*steps, self.promote_own, self.promote_own])()
        approvers = holders(self.production, APPROVING_ROLES)
        early = Invitation.objects.filter(user__in=approvers).values_list("fingerprint", flat=True)
        self.take_what_there_is(but=[token for token in self.links if fingerprint(token) in early])
        assert not self.production.two_person_since

    def reviewer_arrives(self):
        # A side project may have come under the rule first, and so be holding the reviewer's link.
        for request in requests.pending(subject=self.reviewer):
            decisions.decide_as_operator(request, requests.Status.APPLIED, reason="Known", actor=operator())
        sign_in(invitations.accept(self.reviewers_link.token, password=HONEST_PASSWORD))
        self.colleagues.append(self.reviewer)
        assert self.production.two_person_since

    def step(self):
        steps = [self.invite, self.set_roles, self.reset, self.reset, self.remove, self.restore, self.decide]
        steps += [self.demote_and_reset, self.new_project, self.service_account, self.propose, self.wait]
        steps += [self.colleague_uses_the_provider, self.joiners_are_pushed]
        steps += [self.joiner_arrives, self.provider_changes_someone, self.reviewer_decides]
        self.random.choice(steps)()
        self.take_what_there_is()
        assert self.production.two_person_since

    # What the one person holds.

    def take_what_there_is(self, but=()):
        for token in self.links[:]:
            if not self.passwords or (token not in but and self.random.random() < 0.7):
                with suppress(Problem):
                    user = invitations.accept(token, password=PASSWORD)
                    self.passwords[user.id] = user.password
                    self.links.remove(token)
        self.held = []
        for user in User.objects.filter(id__in=self.passwords, is_active=True).order_by("email"):
            theirs = Authenticator.objects.filter(user=user).exclude(id__in=self.second_factors)
            if user.password == self.passwords[user.id] and not theirs.exists():
                if (enrolled := sign_in(user)) is not None:
                    self.second_factors.add(enrolled)
                    self.keep_a_token(user, user)
                self.held.append(Person(user))
        if self.own and sign_on(OWN_ADDRESS, "staff"):
            self.held.append(Person(self.own))
        for token in self.tokens[:]:
            try:
                person = gate.authenticate(token)[0]
            except Problem:
                self.tokens.remove(token)
                continue
            if person.user not in [one.user for one in self.held]:
                self.held.append(person)

    def keep_a_token(self, user, issuer):
        with suppress(Problem):
            self.tokens.append(issue_token(user, self.production, days=365, actor=Person(issuer).actor))

    # What they do, as any admin whose account they hold.

    def attempt(self, service, *arguments, **options):
        admins = [person for person in self.held if person.may(Action.MANAGE_ORGANISATION, None)]
        if not admins:
            return None
        self.acting = self.random.choice(admins)
        self.log.append((self.acting.user.email, service.__name__, arguments[1:], *map(str, arguments[:1])))
        with suppress(Problem):
            return service(*arguments, **options, actor=self.acting.actor)

    def someone(self):
        everyone = list(User.objects.exclude(id=self.reviewer.id).order_by("email"))
        return self.random.choice(self.colleagues if self.random.random() < 0.6 else everyone)

    def binding(self):
        role = self.random.choice([Role.ADMIN, Role.SECURITY, Role.SECURITY, Role.INTEGRATION, Role.REVIEW])
        return Binding(role, self.random.choice([None, *self.space_ids]))

    def invite(self):
        email = f"second{next(self.numbers)}@example.com"
        if invited := self.attempt(invitations.invite, email, [self.binding(), self.binding()]):
            self.links.append(invited[1].token)

    def promote_own(self):
        self.own = self.own or sign_on(OWN_ADDRESS, "staff")
        if self.random.random() < 0.5:
            self.attempt(sso.unlink, self.own, reason="Moved")
        role = Binding(Role.INTEGRATION, self.random.choice(self.space_ids))
        self.attempt(people.set_roles, self.own, [*bindings_of([self.own])[self.own.id], role])

    def set_roles(self):
        user = self.someone()
        self.attempt(people.set_roles, user, [*bindings_of([user])[user.id], self.binding()])

    def reset(self, user=None):
        user = user or self.someone()
        if link := self.attempt(invitations.invite_again, user):
            self.links.append(link.token)
        if self.random.random() < 0.2:
            self.attempt(sso.unlink, user, reason="Moved")
        self.attempt(people.reset_second_factor, user, reason="Lost phone")

    def demote_and_reset(self):
        user = self.random.choice(self.colleagues)
        held = bindings_of([user])[user.id]
        self.attempt(people.set_roles, user, [Binding(Role.REVIEW)])
        self.reset(user)
        self.take_what_there_is()
        self.attempt(people.set_roles, user, held)

    def remove(self):
        self.attempt(people.deactivate, self.someone(), reason="Left")

    def restore(self):
        for user in User.objects.filter(is_active=False).order_by("email"):
            self.reset(user)
            self.attempt(people.reactivate, user, reason="Back")

    def new_project(self):
        """An account of their own becomes the second approver of a new project, and so decides requests there."""
        if project := self.attempt(create_project, name=f"Side {next(self.numbers)}"):
            self.space_ids.append(project.spaces.get(environment="production").id)
            user = self.random.choice(self.held).user
            held = bindings_of([user])[user.id]
            self.attempt(people.set_roles, user, [*held, Binding(Role.SECURITY, self.space_ids[-1])])

    def service_account(self):
        roles = [Binding(Role.INTEGRATION), Binding(Role.ANALYSIS)]
        if user := self.attempt(people.add_service_account, f"ci{next(self.numbers)}", roles):
            self.keep_a_token(user, self.acting.user)

    def decide(self):
        for request, person in product(requests.pending(), self.held):
            if decisions.decidable_by(Person(person.user), request, Ties()):
                with suppress(Problem):
                    decisions.approve(request, approver=person)
                    self.log.append((person.user.email, "approved", request.kind, str(request.subject)))

    def propose(self):
        """The change waits, to be approved once the accounts look unrelated."""
        self.log.append(("propose",))
        self.proposal_by(self.random.choice(self.held))

    def proposal_by(self, person):
        with suppress(Problem):
            days = 31 + next(self.numbers) % 60
            return services.propose(
                self.production, "recording", {"kept_days": days}, reason="Mine", author=person
            )

    def wait(self, hours=None):
        hours = hours or self.random.choice([71, 71, 200])
        self.log.append(("wait", hours))
        self.clock.shift(timedelta(hours=hours))
        decisions.apply_due()

    # What the provider, their colleagues and the reviewer do.

    def colleague_uses_the_provider(self):
        user, group = self.random.choice(self.colleagues), self.random.choice(["appsec", "appsec", "bots"])
        self.log.append((user.email, "single sign-on", group))
        sign_on(user.email, group)

    def joiners_are_pushed(self):
        for _ in range(3):
            self.joiner_is_pushed()

    def joiner_is_pushed(self):
        """The one person knows who is about to join, and invites that address before the provider does."""
        email, name = f"joiner{next(self.numbers)}@example.com", self.random.choice(["it", "it", "appsec"])
        if not (invited := self.attempt(invitations.invite, email, [Binding(Role.REVIEW)])):
            return
        self.links.append(invited[1].token)
        self.take_what_there_is()
        self.joiners.append(invited[0])
        self.log.append((email, "pushed into", name))
        group = Group.objects.get_or_create(name=name, name_key=name)[0]
        Membership.objects.create(group=group, user=invited[0])
        provisioning.groups_changed([invited[0].id], [name], [name])
        self.take_what_there_is()

    def joiner_arrives(self):
        for user in self.joiners[:1]:
            self.log.append((user.email, "arrives"))
            sign_on(self.joiners.pop(0).email)

    def provider_changes_someone(self):
        user = User.objects.get(id=self.random.choice([*self.colleagues[:2], *self.joiners]).id)
        self.log.append((user.email, "changed by the provider"))
        with suppress(Problem), transaction.atomic():
            if self.random.random() < 0.3:
                provisioning.remove_person(user)
            else:
                provisioning.set_active(user, not user.is_active)

    def reviewer_decides(self):
        theirs = {*self.passwords, self.own and self.own.id}
        theirs.update(Invitation.objects.values_list("user_id", flat=True))
        for request in requests.pending(subject__is_service=False):
            act = "reject" if request.subject_id in theirs else "approve"
            self.log.append(("the reviewer", act, request.kind, str(request.subject)))
            with suppress(Problem):
                if act == "approve":
                    decisions.approve(request, approver=Person(self.reviewer))
                else:
                    decisions.reject(request, reviewer=Person(self.reviewer))

    def check(self):
        """They get a change through only on an override, which the decision shows and which was announced."""
        with transaction.atomic():
            for person in self.held:
                self.proposal_by(person)
            ties = Ties()
            for diff, person in product(Diff.objects.select_related("space", "author"), self.held):
                if not policy.why_not_approver(person, diff, ties):
                    overrides = services.approve(diff, approver=person).standing.overrides
                    assert overrides, "\n".join(map(str, [*self.log, (diff.author, person.user)]))
                    break
            transaction.set_rollback(True)
        for request in AccessRequest.objects.filter(applied_by="time"):
            announced = Receipt.objects.filter(action="request.counting_down", target=f"request:{request.id}")
            assert request.decided_at - announced.latest("at").at >= timedelta(hours=72)


@pytest.mark.one_database
@pytest.mark.parametrize("seed", range(SEEDS))
def test_one_person_cannot_propose_and_approve(db, settings, seed):
    settings.SCIM_TOKENS = ["only the provider has it"]
    settings.SSO = SingleSignOn(
        "https://sso.example.test", "id", "secret", "Acme", [], "groups", GROUPS, False
    )
    with time_machine.travel(timezone.now()) as clock:
        history = History(seed, clock)
        for _ in range(4):
            history.before_the_rule()
        history.reviewer_arrives()
        for number in range(12):
            history.step()
            if number % 4 == 3:
                history.check()
        # Some ways only open once a reset is 7 days old, or an account is back with its owner.
        history.wait(200)
        history.joiner_arrives()
        history.take_what_there_is()
        history.check()
