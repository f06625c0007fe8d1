import json

import pytest
from django.test import Client

from niadra_console.sign_in_environment import SingleSignOn

TOKEN = "the-token-that-only-the-operator-and-the-provider-know"
ROLES = {
    "appsec": ["security"],
    "bots": ["integration:acme-sandbox"],
    "8aa1a0c0": ["analysis"],
    "also": ["security"],
}
CORE = "urn:ietf:params:scim:schemas:core:2.0"


class Directory:
    """An identity provider's SCIM client."""

    def __init__(self):
        self.client = Client(headers={"Authorization": f"Bearer {TOKEN}"}, enforce_csrf_checks=True)

    def send(self, method, path, body=None):
        data = "" if body is None else json.dumps(body)
        return self.client.generic(method, f"/scim/v2{path}", data, "application/scim+json; charset=utf-8")

    def get(self, path, **query):
        return self.client.get(f"/scim/v2{path}", query).json()

    def add(self, name, **attributes):
        return self.send("POST", "/Users", {"schemas": [f"{CORE}:User"], "userName": name, **attributes})

    def group(self, name, *member_ids, **attributes):
        members = [{"value": str(member)} for member in member_ids]
        body = {"schemas": [f"{CORE}:Group"], "displayName": name, "members": members, **attributes}
        answer = self.send("POST", "/Groups", body)
        assert answer.status_code == 201, answer.text
        return f"/Groups/{answer.json()['id']}"

    def patch(self, path, *operations, status=204):
        body = {"schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"], "Operations": operations}
        answer = self.send("PATCH", path, body)
        assert answer.status_code == status, answer.text
        return answer


@pytest.fixture
def directory(world, settings):
    settings.SCIM_TOKENS = ["an-older-token-that-is-being-replaced", TOKEN]
    settings.SSO = SingleSignOn(
        "http://127.0.0.1:1", "console", "secret", "Acme ID", [], "groups", ROLES, False
    )
    return Directory()
