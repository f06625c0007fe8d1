"""An invented outdoor shop: its people, sources and configuration."""

from typing import Any, NamedTuple

from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret

from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.rules import Role
from apps.access.services import invitations
from apps.approvals.models import Diff
from apps.approvals.services import approve, propose
from apps.audit.actors import operator
from apps.conversations.typed_handles import set_phone_region
from apps.spaces.documents import ContentMode, as_json
from apps.spaces.models import Key, Space
from apps.spaces.services.keys import issue_key
from apps.spaces.services.projects import create_project
from apps.spaces.services.sources import SourceFields, create_source
from apps.spaces.vocabulary import DEFAULT_SCOPES

SLUG = "acme"
SANDBOX = f"{SLUG}-sandbox"


class Sender(NamedTuple):
    name: str
    vendor: str
    channel: str
    mode: ContentMode
    prompts: bool = False


SENDERS = {
    "sales": Sender("WhatsApp sales", "In-house", "whatsapp", "stored", prompts=True),
    "orders": Sender("Order support", "Helpline AI", "web_chat", "stored"),
    "voice": Sender("Phone line", "Voiceworks", "voice", "pointer"),
    "billing": Sender("Billing", "In-house", "email", "hash_only"),
    "faq": Sender("Help centre", "Helpline AI", "web_chat", "stored"),
}
PRICES = {
    "large-2": {"input": 3, "cached": 0.75, "output": 15},
    "large-3": {"input": 2, "cached": 0.2, "output": 10},
    "small-1": {"input": 0.4, "cached": 0.1, "output": 1.6},
}


def email_of(role: str) -> str:
    return f"{role}@example.com"


class Company:
    def __init__(self, password: str) -> None:
        self.people: dict[str, Person] = {}
        self._key_ids: dict[tuple[str, str], str] = {}
        create_project(name="Acme Outfitters", slug=SLUG, actor=operator())
        for role in Role:
            if role != Role.VENDOR:
                self._join(Binding(role), password)
        for sender in SENDERS:
            self._connect(SLUG, sender)
        self._connect(SANDBOX, "sales")
        self._join(Binding(Role.VENDOR, self.space().id, [self.key("voice").source_id]), password)

        for slug in (SLUG, SANDBOX):
            self._put_in_force(
                self.propose("features", "Start recording.", slug, enabled=["turns", "notifications"])
            )
            set_phone_region(self.space(slug), "US", actor=self.people["integration"].actor)
        reason = "Call audio stays with the vendor, and billing keeps no values."
        self._put_in_force(self.propose("recording", reason, sources=self.modes()))
        prices: dict[str, Any] = {"prices": PRICES, "memory_off_cost_per_turn_usd": 0.008}
        approve(
            self.propose("measurement", "This year's prices.", **prices), approver=self.people["analysis"]
        )

    def space(self, slug: str = SLUG) -> Space:
        """Reads the space again, so that it has the documents that are now in force."""
        return Space.objects.get(slug=slug)

    def key(self, sender: str, slug: str = SLUG) -> Key:
        return Key.objects.select_related("source__space").get(id=self._key_ids[slug, sender])

    def modes(self, **changed: ContentMode) -> list[dict[str, Any]]:
        return [
            {
                "source_id": str(self.key(name).source_id),
                "content_mode": changed.get(name, sender.mode),
                "prompts": sender.prompts,
            }
            for name, sender in SENDERS.items()
        ]

    def propose(self, document_type: str, reason: str, slug: str = SLUG, **members: Any) -> Diff:
        space = self.space(slug)
        author = self.people["analysis" if document_type == "measurement" else "integration"]
        body = as_json(space.document(document_type)) | members
        return propose(space, document_type, body, reason=reason, author=author)

    def _put_in_force(self, diff: Diff) -> None:
        approve(diff, approver=self.people["security"])

    def _join(self, binding: Binding, password: str) -> None:
        _invited, link = invitations.invite(email_of(binding.role), [binding], actor=operator())
        user = invitations.accept(link.token, password=password)
        TOTP.activate(user, generate_totp_secret())
        self.people[binding.role.value] = Person(user)

    def _connect(self, slug: str, name: str) -> None:
        sender, admin = SENDERS[name], self.people["admin"].actor
        fields = SourceFields(sender.name, "customer_agent", vendor=sender.vendor, channel=sender.channel)
        source = create_source(self.space(slug), fields, actor=admin)
        scopes = [*DEFAULT_SCOPES[source.audience], "act"]
        self._key_ids[slug, name] = issue_key(source, scopes=scopes, label="Deployment", actor=admin).key.id
