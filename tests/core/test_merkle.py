from hypothesis import given
from hypothesis import strategies as st

from apps.core.crypto import merkle
from tests.support.outsider import merkle_root


@given(st.lists(st.binary(min_size=32, max_size=32), max_size=70))
def test_streaming_tree_matches_pairing_from_the_left(leaves):
    assert merkle.root(leaves).hex() == merkle_root(leaves)


@given(st.lists(st.binary(min_size=32, max_size=32), min_size=1, max_size=40, unique=True), st.data())
def test_a_path_proves_its_own_leaf_and_position_only(leaves, data):
    count, root = len(leaves), bytes.fromhex(merkle_root(leaves))
    chosen = data.draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=4))
    prover = merkle.Prover()
    for position, leaf in enumerate(leaves):
        prover.add(leaf, chosen=position in chosen)
    paths = prover.finish()

    assert set(paths) == chosen
    for position, path in paths.items():
        leaf = leaves[position]
        assert [at for at in range(-1, count + 1) if merkle.includes(root, count, at, leaf, path)] == [
            position
        ]
        assert not merkle.includes(root, count, position, leaf + b"x", path)
        assert not merkle.includes(root, count, position, leaf, [*path, root])
        assert not path or not merkle.includes(root, count, position, leaf, path[:-1])
