import pytest
from django.utils import translation
from django.utils.formats import number_format
from hypothesis import given
from hypothesis import strategies as st

from apps.console.numbers import dollars, number


@pytest.mark.parametrize("language", ["en", "pt-br"])
@given(value=st.integers(-(2**63), 2**63), cents=st.integers(0, 10**12))
def test_numbers_read_as_django_writes_them(language, value, cents):
    with translation.override(language):
        assert number(value) == number_format(value, force_grouping=True)
        assert number(cents / 100, 2) == number_format(f"{cents / 100:.2f}", force_grouping=True)


def test_a_dollar_is_never_taken_for_a_real():
    assert dollars(1234.5, 2) == "$1,234.50"
    with translation.override("pt-br"):
        assert dollars(1234.5, 2) == "US$\N{NO-BREAK SPACE}1.234,50"
