from dataclasses import dataclass
from uuid import UUID

from django.urls import reverse

from apps.core.crypto.vault import ORGANISATION
from apps.spaces.models import Space


@dataclass(frozen=True)
class Scope:
    """Whose chain a page shows: a space's, or with no space the organisation's."""

    space: Space | None

    @property
    def chain_id(self) -> UUID:
        return self.space.id if self.space else ORGANISATION

    @property
    def name(self) -> str:
        return self.space.slug if self.space else "organisation"

    @property
    def url(self) -> str:
        """Every other audit page of the chain is below this one."""
        return reverse("audit", args=[self.space.slug]) if self.space else reverse("organisation_audit")
