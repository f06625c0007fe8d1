import pytest

from apps.conversations.typed_handles import read_typed
from apps.spaces.models import Space


def read(text, region=""):
    return [handle.value for handle in read_typed(Space(phone_region=region), text).handles]


@pytest.mark.parametrize(
    "text",
    [
        "+55 (11) 91234-5678",
        "(+55) 11.91234.5678",
        "(11) 9 1234\u20115678",
        "011 91234-5678",
        "55 11 91234 5678",
        "0055 11 912345678",
        "\u202a+55\u00a011 91234-5678\u202c",
        "＋５５１１９１２３４５６７８",
        "tel:+5511912345678",
        "whatsapp:+5511912345678",
        "https://wa.me/5511912345678",
        "5511912345678@s.whatsapp.net",
        "5511912345678:12@s.whatsapp.net",
        "11 91234-5678,",
        "(11) 91234-5678 (WhatsApp)",
        "Cel.: 11 91234-5678.",
        "https://wa.me/5511912345678?text=pedido%2011987654321",
        "https://api.whatsapp.com/send?phone=%2B5511912345678&text=oi",
        "5511912345678.0",
        "5,511,912,345,678.00",
        "5.511912345678E+12",
    ],
)
def test_a_phone_however_it_is_typed(text):
    assert read(text, "BR") == ["+5511912345678"]


@pytest.mark.parametrize(
    "text",
    [" Buyer@Example.COM ", "mailto:buyer@example.com", "Buyer <BUYER@example.com>", "buyer@example.com."],
)
def test_an_address_however_it_is_typed(text):
    assert read(text) == ["buyer@example.com"]


@pytest.mark.parametrize("gap", [" / ", "/", ", ", "; ", " ", " ou ", "\n", " - "])
def test_two_numbers_in_one_cell(gap):
    assert read(f"(11) 91234-5678{gap}21 98765 4321", "BR") == ["+5511912345678", "+5521987654321"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("98765-4321", "area code"),
        ("+55 11 9876", "not a valid phone"),
        ("5.51191E+12", "rounded"),
        ("ana@gmail", "e-mail"),
        ("ana @example.com", "e-mail"),
    ],
)
def test_what_cannot_be_read_says_why(text, cause):
    assert cause in read_typed(Space(phone_region="BR"), text).problem


def test_a_number_is_never_given_a_country_that_it_cannot_have():
    assert "country code" in read_typed(Space(), "(11) 91234-5678").problem
    assert read("(415) 555-2671", "US") == ["+14155552671"]
    assert read("+44 (0)20 7946 0958", "US")[0] == "+442079460958"


@pytest.mark.parametrize("text", ["", "conversation-1", "order-11912345678", "1042", "@", "-------", "a@"])
def test_other_text_is_no_handle(text):
    assert read(text, "BR") == []
