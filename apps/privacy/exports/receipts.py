from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.receipt_links import link_receipt
from apps.privacy.models import Package


def write_package_receipt(
    package: Package, action: str, actor: Actor, kind: Receipt.Kind = Receipt.Kind.ADMIN, **detail: object
) -> None:
    """Audit finds it by the customer, and by each conversation in the package."""
    receipt = write_receipt(
        package.space_id,
        action,
        kind=kind,
        actor=actor,
        target=f"{package.target_kind}:{package.target_key}",
        detail={"package_id": package.id, "sha256": package.sha256, **detail},
    )
    link_receipt(receipt, package.keys.filter(is_handle=False).values_list("key", flat=True))
