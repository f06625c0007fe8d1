from datetime import UTC, datetime

import pytest
from django.utils import translation
from django.utils.formats import number_format
from hypothesis import given
from hypothesis import strategies as st

from apps.console.numbers import dollars, number
from apps.console.overview.figures import change, compact
from apps.console.templatetags.console import day_and_zone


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


def test_rounding_leaves_no_signed_zero_and_no_thousand_thousands():
    assert [change(share) for share in (-0.004, 0.004, -0.5, 12.5)] == ["0", "0", "-50", "+1,250"]
    assert [compact(count) for count in (999, 999_949, 999_999)] == ["999", "999.9k", "1M"]


def test_a_change_and_a_day_are_written_the_portuguese_way():
    with translation.override("pt-br"):
        assert change(0.013, 1) == "+1,3"
        assert day_and_zone(datetime(2027, 1, 2, 12, tzinfo=UTC)).startswith("Sábado, 2 de Janeiro de 2027")
