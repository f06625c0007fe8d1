"""A project that records, made through the real services, and clients that act in it."""

import json
from itertools import count
from uuid import uuid4

import pyotp
import pytest
from allauth.mfa.totp.internal.auth import TOTP
from django.test import Client

from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.rules import Role
from apps.access.services.people import add_person
from apps.access.services.tokens import issue_token
from apps.api.throttle import throttle
from apps.approvals.services import AlreadyInForce, approve, propose
from apps.audit.actors import operator
from apps.operations.spool.recent_keys import recent_keys
from apps.spaces.documents import as_json
from apps.spaces.models import Space
from apps.spaces.services.keys import issue_key
from apps.spaces.services.projects import create_project
from apps.spaces.services.sources import SourceFields, create_source
from apps.turns.storage import variety
from tests.support.snapshots import Snapshot

PASSWORD = "correct horse battery staple"
TOTP_SECRET = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"


class Api:
    """Calls the API in process, with one key or token."""

    def __init__(self, credential):
        self.credential = credential
        self.client = Client(headers={"Authorization": f"Bearer {credential}"})

    def request(self, method, path, body=None, headers=None):
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        return self.client.generic(method, path, data, "application/json", headers=headers)

    def get(self, path, **query):
        return self.client.get(path, query)

    def post(self, path, body=None, **headers):
        headers = {"Idempotency-Key": str(uuid4())} | {
            name.replace("_", "-"): text for name, text in headers.items()
        }
        return self.request("POST", path, body, headers)

    def send(self, *turns):
        return self.post("/v1/turns", {"turns": turns})

    def send_events(self, *items):
        return self.post("/v1/batch", {"items": items})


class World:
    """The sandbox records, with no sample, so that only what a test keeps is kept. Production is off."""

    def __init__(self, name="Acme", *, beside=None):
        """A second project is made `beside` the first world, so that their people get different addresses."""
        self._numbers = beside._numbers if beside else count(1)
        self.project = create_project(name=name, slug=name.lower(), actor=operator())
        self.admin = self.person("admin")
        self.configure("features", enabled=["turns", "notifications"])
        self.configure("recording", sample_rate=0)
        self.source = self.new_source("WhatsApp agent")
        self.agent = self.key("track", "context", "identify", "act", "replay")

    @property
    def space(self):
        """The sandbox, read afresh."""
        return Space.objects.get(slug=f"{self.project.slug}-sandbox")

    @property
    def production(self):
        return Space.objects.get(slug=self.project.slug)

    def person(self, *roles, space=None, sources=(), also_in=None):
        """Someone who can sign in, with these roles on `space` or else on the organisation."""
        bindings = [
            Binding(Role(role), place and place.id, [source.id for source in sources])
            for role in roles
            for place in ([space, also_in] if also_in else [space])
        ]
        user = add_person(f"{'-'.join(roles)}{next(self._numbers)}@example.com", bindings, actor=operator())
        user.set_password(PASSWORD)
        user.save()
        TOTP.activate(user, TOTP_SECRET)
        return user

    def configure(self, document_type, body=None, *, space=None, **members):
        """Puts a document in force: `body`, or else the current one with these members changed."""
        space = Space.objects.get(id=(space or self.space).id)
        body = as_json(space.document(document_type)) | members if body is None else body
        try:
            diff = propose(space, document_type, body, reason="Test set-up", author=Person(self.admin))
        except AlreadyInForce:
            return None
        return approve(diff, approver=Person(self.person("admin") if space.is_production else self.admin))

    def new_source(self, name=None, *, space=None, audience="customer_agent", **fields):
        fields = SourceFields(name or f"Source {next(self._numbers)}", audience, **fields)
        return create_source(space or self.space, fields, actor=operator())

    def key(self, *scopes, source=None):
        return Api(issue_key(source or self.source, scopes=scopes, actor=operator()).secret)

    def api(self, user=None, space=None):
        return Api(issue_token(user or self.admin, space or self.space, actor=operator()))

    def pages(self, user=None):
        """A client that has just signed in, with a password and a code."""
        user = user or self.admin
        client = Client()
        client.post("/account/login/", {"login": user.email, "password": PASSWORD})
        response = client.post("/account/2fa/authenticate/", {"code": pyotp.TOTP(TOTP_SECRET).now()})
        assert response.status_code == 302, "a code works once: sign each person in once a test"
        return client


_recent_world = Snapshot(World)


@pytest.fixture
def world(db, request):
    """Usually a copy of a world that was made in the last few seconds, with the same ids."""
    if _follows_a_fixture_of_the_test(request):
        return World()
    world = _recent_world()
    # The process remembers these things about a caller, and the test before had the same callers.
    recent_keys.forget(world.agent.credential)
    throttle._requests.clear()
    variety.stored_ids.clear()
    return world


def _follows_a_fixture_of_the_test(request):
    """Such a fixture may have changed a setting or a service, and so the world that they make."""
    modules = {fixture.func.__module__ for fixture in request._fixture_defs.values()}
    return any(module.startswith("tests.") and module != "tests.conftest" for module in modules)


@pytest.fixture
def live_world(live_server):
    """A world whose rows are committed, and which a real server serves at `url`."""
    world = World()
    world.url = live_server.url
    return world
