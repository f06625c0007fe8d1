"""Answers a SCIM request. Importing this loads the SCIM libraries, so only the route does, on first use."""

from typing import Any

import scim2_models as scim
from django.db import transaction
from scim2_models import ScimPolicy, ScimProvider
from scim2_server.handler import ScimHandler
from scim2_server.requests import ScimRequest
from scim2_server.responses import ScimResponse
from scim2_server.service import ScimService

from apps.access.services import provisioning
from apps.core.db.locks import lock
from apps.scim import resources
from apps.scim.people import NoAddress
from apps.scim.storage import Storage

PAGE_SIZE = 200


def _provider() -> ScimProvider:
    bearer = scim.AuthenticationScheme(
        type=scim.AuthenticationScheme.Type.oauthbearertoken,
        name="Bearer token",
        description="The value of NIADRA_SCIM_TOKEN.",
    )
    config = scim.ServiceProviderConfig(
        patch=scim.Patch(supported=True),
        filter=scim.Filter(supported=True, max_results=PAGE_SIZE),
        bulk=scim.Bulk(supported=False, max_operations=0, max_payload_size=0),
        change_password=scim.ChangePassword(supported=False),
        sort=scim.Sort(supported=False),
        etag=scim.ETag(supported=False),
        authentication_schemes=[bearer],
    )
    # Entra ID removes a member by value, and sets an e-mail address through a filter that matches nothing yet.
    policy = ScimPolicy(
        unknown=ScimPolicy.Unknown.ignore,
        remove_value_as_filter=ScimPolicy.RemoveValue.apply,
        unmatched_path_filter=ScimPolicy.UnmatchedPathFilter.create,
    )
    provider = ScimProvider([resources.User, resources.Group], config=config, policy=policy)
    # Clients are told to send an address. The model does not insist, because a userName that is one will do.
    emails: Any = provider.schemas[0].get_attribute("emails")
    emails.required = emails.get_attribute("value").required = scim.Required.true
    return provider


class _Handler(ScimHandler):
    def patch_resource(
        self,
        resource_type: scim.ResourceType,
        resource_id: str,
        patch_op: "scim.PatchOp[Any]",
        conditions: Any,
    ) -> scim.Resource[Any]:
        for number, operation in enumerate(patch_op.operations or []):
            if not (leaving := _members_to_remove(operation)):
                continue
            # Entra ID sends `"$ref": null` beside the id. The library would compare that too, and remove nobody.
            operation.value = [{"value": one} for one in leaving]
            if number == 0 and resource_type.name == "Group":
                # It would also compare each of them with each member, which takes seconds in a large group.
                group: Any = self.storage.get(resource_type, resource_id)
                staying = [member.value for member in group.members or [] if member.value not in leaving]
                operation.op, operation.value = operation.Op.replace_, [{"value": one} for one in staying]
        try:
            return super().patch_resource(resource_type, resource_id, patch_op, conditions)
        except NoAddress as refusal:
            # RFC 7644 gives this type to the removal of a required attribute.
            raise scim.MutabilityException(detail=refusal.detail) from None


def _members_to_remove(operation: "scim.PatchOperation[Any]") -> set[str]:
    is_about_members = str(operation.path).lower().endswith("members")
    if not (operation.op == operation.Op.remove and operation.value and is_about_members):
        return set()
    sent = operation.value if isinstance(operation.value, list) else [operation.value]
    if not all(isinstance(member, dict) and member.get("value") for member in sent):
        raise scim.InvalidValueException(detail="Give each member to remove as an object with its value.")
    return {str(member["value"]) for member in sent}


_handler = _Handler(ScimService(_provider()), Storage())


def answer(request: ScimRequest) -> ScimResponse:
    try:
        if request.method == "GET" or request.path.endswith(".search"):
            return _handler.handle(request)
        with transaction.atomic():
            lock("people")
            return _handler.handle(request)
    except provisioning.LastAdmin as refusal:
        provisioning.lock_out(refusal.user)
        raise
    except scim.SCIMException as refusal:
        return _handler.service.error_response(refusal)
