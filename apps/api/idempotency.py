from collections.abc import Callable
from datetime import timedelta

import msgspec
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.api.responses import json_response
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Invalid
from apps.spaces.models import Answer, Space

HEADER = "Idempotency-Key"
LIFETIME = timedelta(hours=24)


def key_of(request: HttpRequest) -> str:
    if not 1 <= len(key := request.headers.get(HEADER, "")) <= 256:
        raise Invalid(f"header.{HEADER}", "required, with 1 to 256 characters")
    return key


@transaction.atomic
def once(space: Space, key: str, request: str, answer: Callable[[], HttpResponse]) -> HttpResponse:
    """Runs `answer` for the first request with this key, and repeats its response for later ones.

    A refusal is not stored, so the key can be used again after one.
    """
    vault, now = space.vault, timezone.now()
    answer_id, request_key = vault.keyed_hash("idempotency", key), vault.keyed_hash("request", request)
    place = f"answer:{answer_id}"
    lock(place)
    if first := space.answers.filter(id=answer_id, created_at__gt=now - LIFETIME).first():
        if first.request_key != request_key:
            raise Conflict(f"This {HEADER} was already used for another request.")
        return json_response(msgspec.Raw(first.body()), first.status)
    response = answer()
    payload = vault.encrypt(response.content, place)
    Answer(
        id=answer_id,
        space=space,
        request_key=request_key,
        status=response.status_code,
        payload=payload,
        created_at=now,
    ).save()
    return response


def forget_old_answers() -> None:
    Answer.objects.filter(created_at__lte=timezone.now() - LIFETIME).delete()
