"""The routes that tell the SDK which key it holds and how it should record."""

from uuid import UUID

from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.remembered_keys import OutageAuthentication
from apps.api.routing import ApiView, Caller, route
from apps.spaces.documents import ContentMode, Feature, Pin


class RecordingSummary(Struct):
    content_mode: ContentMode
    required_pins: list[Pin]
    normalizers: dict[str, list[str]]


class SdkProfile(Struct):
    features: list[Feature]
    recording: RecordingSummary | None
    valid_for_s: int = 300


class KeyIdentity(Struct):
    space_id: UUID
    tenant_id: UUID
    region: str
    environment: str
    source_id: UUID
    source_name: str
    vendor: str | None
    key_id: str
    scopes: list[str]
    audience: str
    verification_ceiling: str
    purposes: list[str]
    agent_memory: bool = False


class Profile(ApiView):
    # This must work while the database is down, because an SDK that starts without a profile sends full
    # values.
    authentication_classes = [OutageAuthentication]

    @route(Action.IDENTIFY_KEY)
    def get(self, caller: Caller) -> SdkProfile:
        """The features that are on, and how the calling source records."""
        space = caller.space
        recording = space.recording
        summary = RecordingSummary(
            caller.key.source.content_mode, recording.required_pins, recording.normalizers
        )
        return SdkProfile(space.features, summary if "turns" in space.features else None)


class WhoAmI(ApiView):
    @route(Action.IDENTIFY_KEY)
    def get(self, caller: Caller) -> KeyIdentity:
        """What the calling key is."""
        space, key = caller.space, caller.key
        return KeyIdentity(
            space_id=space.id,
            tenant_id=space.project.organisation_id,
            region=space.project.region,
            environment=space.environment,
            source_id=key.source_id,
            source_name=key.source.name,
            vendor=key.source.vendor or None,
            key_id=key.id,
            scopes=key.scopes,
            audience=key.source.audience,
            verification_ceiling=key.source.verification_ceiling,
            purposes=key.source.purposes,
        )


urlpatterns = [path("v1/sdk/profile", Profile.as_view()), path("v1/sources/me", WhoAmI.as_view())]
