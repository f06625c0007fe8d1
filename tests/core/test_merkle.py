from hypothesis import given
from hypothesis import strategies as st

from apps.core import merkle
from tests.support.outsider import merkle_root


@given(st.lists(st.binary(min_size=32, max_size=32), max_size=70))
def test_streaming_tree_matches_pairing_from_the_left(leaves):
    assert merkle.root(leaves).hex() == merkle_root(leaves)
