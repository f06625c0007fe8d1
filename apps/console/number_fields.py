"""Form fields for numbers that people type, with a decimal comma or a decimal point.

They are text boxes, because a browser's number box may drop a comma without a word and send 2,5 as 25.
"""

import re
from typing import Any

from django import forms
from django.utils.formats import get_format
from django.utils.translation import gettext as _

_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class _TypedNumber(forms.Field):
    input_mode = "decimal"

    def __init__(self, **options: Any) -> None:
        widget = forms.TextInput({"inputmode": self.input_mode, "autocomplete": "off"})
        super().__init__(localize=True, widget=widget, **options)

    def to_python(self, value: Any) -> Any:
        if not isinstance(value, str):
            return super().to_python(value)
        found = _MAY_BE_THOUSANDS.fullmatch(value := value.strip())
        # 1.500 is one and a half, or fifteen hundred. Only the reader's own decimal mark leaves no doubt,
        # and only in a field that takes fractions.
        if found and (found[1] != get_format("DECIMAL_SEPARATOR") or self.input_mode == "numeric"):
            raise forms.ValidationError(
                _("This can be read in two ways. Write the number without a thousands separator.")
            )
        return super().to_python(value.replace(",", "."))


class IntegerField(_TypedNumber, forms.IntegerField):
    input_mode = "numeric"


class FloatField(_TypedNumber, forms.FloatField):
    pass


class DecimalField(_TypedNumber, forms.DecimalField):
    pass
