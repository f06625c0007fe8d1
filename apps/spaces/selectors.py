from itertools import islice
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Max, Q, QuerySet, Sum
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.core.db import round_trips
from apps.core.db.compiled import Compiled
from apps.core.db.row_versions import RowVersion
from apps.core.errors import NotFound
from apps.spaces.documents import Feature
from apps.spaces.models import DocumentVersion, Key, Source, Space


def all_spaces() -> QuerySet[Space]:
    """Oldest project first, each sandbox before its production."""
    return Space.objects.select_related("project").order_by("project__created_at", "-environment")


def require_feature(space: Space, feature: Feature) -> None:
    if feature not in space.features:
        raise NotFound(f"The `{feature}` feature is off in this space. A `features` diff turns it on.")


def source_in(space: Space, source_id: UUID) -> Source:
    return source_among(space.sources.all(), source_id)


def source_among(sources: QuerySet[Source], source_id: UUID) -> Source:
    if source := sources.filter(id=source_id).first():
        return source
    raise NotFound(_("There is no such source in this space."))


def key_of(source: Source, key_id: str) -> Key:
    if key := source.keys.filter(id=key_id).first():
        return key
    raise NotFound(_("This source has no such key."))


def refusals_of(source: Source) -> QuerySet:
    return source.refusals.values("code").annotate(total=Sum("count"), last=Max("last_at")).order_by("-last")


def document_history(space: Space, document_type: str | None = None) -> QuerySet[DocumentVersion]:
    versions = space.document_versions.all()
    return versions.filter(type=document_type) if document_type else versions


def live_keys(space: Space) -> QuerySet[Key]:
    unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
    return Key.objects.filter(unexpired, source__space=space, revoked_at=None, awaits_approval=False)


def key_with_fingerprint(fingerprint: str) -> Key | None:
    """Reads the key, its source and their space, with the documents in force, in one query."""
    statement = _key_rows.statement(fingerprint)
    reading = round_trips.Reading(statement, round_trips.query(*statement))
    for row in _key_rows.converted(reading.rows):
        cells = iter(row)
        key, source, space = (
            model.from_db(DEFAULT_DB_ALIAS, names, list(islice(cells, len(names))))
            for model, names in _COLUMNS
        )
        if all(versions := tuple(cells)):
            # These three are much quicker to read again than all the columns.
            reading = round_trips.Reading(_key_versions.statement(fingerprint), [versions])
        key.source, source.space, key.reading = source, space, reading
        return key
    return None


_COLUMNS: list[tuple[Any, list[str]]] = [
    (model, [field.attname for field in model._meta.concrete_fields]) for model in (Key, Source, Space)
]
# Any column will do, except the joined tables' ids, which Django would read from the foreign keys.
_VERSIONS = [RowVersion(path) for path in ("id", "source__name", "source__space__environment")]


@Compiled
def _key_rows(fingerprint: str) -> QuerySet[Any, Any]:
    paths = zip(("", "source__", "source__space__"), _COLUMNS, strict=True)
    columns = [path + name for path, (_model, names) in paths for name in names]
    return Key.objects.filter(fingerprint=fingerprint).values_list(*columns, *_VERSIONS)


@Compiled
def _key_versions(fingerprint: str) -> QuerySet[Any, Any]:
    return Key.objects.filter(fingerprint=fingerprint).values_list(*_VERSIONS)
