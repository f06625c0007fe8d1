import pytest

from apps.conversations.typed_handles import typed_handles
from apps.core.errors import Invalid
from apps.spaces.models import Space


def read(text, region=""):
    return [handle.value for handle in typed_handles(Space(phone_region=region), text)]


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


def test_a_number_is_never_given_a_country_that_it_cannot_have():
    with pytest.raises(Invalid, match="country code"):
        read("(11) 91234-5678")
    assert read("(415) 555-2671", "US") == ["+14155552671"]
    assert read("+44 (0)20 7946 0958", "US")[0] == "+442079460958"


@pytest.mark.parametrize("text", ["", "conversation-1", "1042", "@", "-------", "a@"])
def test_other_text_is_no_handle(text):
    assert read(text, "BR") == []
