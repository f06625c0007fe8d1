import re
from pathlib import Path

import pytest
from django import forms
from django.utils import translation

from apps.console import number_fields


@pytest.mark.parametrize("language", ["en", "pt-br"])
@pytest.mark.parametrize("field", [number_fields.FloatField, number_fields.DecimalField])
def test_either_decimal_mark_is_read_and_a_doubtful_number_is_refused(language, field):
    own, foreign = ".," if language == "en" else ",."
    with translation.override(language):
        read = [
            float(field().clean(text)) for text in ("2,5", " 2.5 ", "0,075", "0.075", f"1{own}250", "1250")
        ]
        assert read == [2.5, 2.5, 0.075, 0.075, 1.25, 1250]
        for text in (f"1{foreign}250", "1.250,5", "1,250.5", "2,5,", "nan"):
            with pytest.raises(forms.ValidationError):
                field().clean(text)


@pytest.mark.parametrize("language", ["en", "pt-br"])
def test_a_whole_number_is_never_guessed_and_what_is_shown_reads_back(language):
    with translation.override(language):
        for text in ("7,5", "7.5", "1.000", "1,000"):
            with pytest.raises(forms.ValidationError):
                number_fields.IntegerField().clean(text)
        for field, value in [
            (number_fields.IntegerField(), 10000),
            *((number_fields.FloatField(), value) for value in (1.125, 1500.0, 1e-07)),
        ]:
            assert field.clean(field.widget.format_value(value)) == value


def test_no_form_shows_a_browsers_number_box():
    plain = re.compile(r"forms\.(Integer|Float|Decimal)Field\((?!\s*widget=forms\.HiddenInput)")
    modules = Path(number_fields.__file__).parent.rglob("*.py")
    assert [module.name for module in modules if plain.search(module.read_text())] == []
