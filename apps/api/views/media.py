"""The SDK records a voice note or a photo only after it has been given a reference for the file."""

from datetime import datetime

from django.urls import path
from django.utils import timezone
from msgspec import Struct

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, route
from apps.conversations.items import MEDIA_NOT_KEPT


class MediaUpload(Struct):
    expires_at: datetime
    media_ref: str = MEDIA_NOT_KEPT
    # With no address to upload to, the SDK never sends the file.
    upload_url: str = ""


class Uploads(ApiView):
    @route(Action.SEND_EVENTS, feature="turns")
    def post(self, caller: Caller) -> MediaUpload:
        """Files are not kept. The reference `not-kept` lets a message say that it had one."""
        return MediaUpload(expires_at=timezone.now())


urlpatterns = [path("v1/media/uploads", Uploads.as_view())]
