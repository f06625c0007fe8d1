import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from niadra.turns import digest as sdk

from apps.core.crypto.canonical import canonical, reference_canonical

# Inside strings, what looks like a number must stay as it is.
lookalikes = st.lists(
    st.sampled_from(['"', "\\", ",", "]", "1.0", "-0.0", "1e-6", "1e21", "12345678901234567890"]), max_size=5
).map("".join)
texts = st.text() | lookalikes | st.text(alphabet='ab"\\:,e.01é\ue000\uffff😀\n\0', max_size=8)
numbers = (
    st.integers(-(10**30), 10**30)
    | st.integers(10**15, 10**21)
    | st.integers(2**53 - 3, 2**53 + 3)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.builds(lambda digits, power: digits * 10.0**power, st.integers(-999, 999), st.integers(-12, 25))
)
json_values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=1500)
@given(json_values)
@example({"order": 107505301260286111})
@example([1.0, -0.0, 1e16, 1e21, 1e-6, 1e-7, 0.00001, 9007199254740993.0, 123456789012345680.0])
@example([True, 1, False, -12345678901234567891, [True], 10, -0.0, -10.0, -1e-6, 1e15, "\\", 2.0])
@example({"\uffff": 1, "😀": 2, 'a😀"': 3, "a\ue000": 4})
def test_fast_path_reference_and_sdk_agree(value):
    assert canonical(value) == reference_canonical(value) == sdk.canonical(value)


def test_integer_that_no_double_holds_raises():
    with pytest.raises(OverflowError):
        canonical([10**400])
