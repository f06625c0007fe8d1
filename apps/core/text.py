from django.utils.translation import gettext as _

from apps.core.errors import Invalid
from apps.core.masking import mask_text

# What stands in the place of text that an erasure took out.
ERASED = "[erased]"


def clean_reason(text: str, field: str = "reason") -> str:
    """Free text from a person, trimmed and masked."""
    text = text.strip()
    if not 3 <= len(text) <= 1000:
        raise Invalid(field, _("write 3 to 1,000 characters"))
    return mask_text(text, {})
