"""The Merkle tree of RFC 6962. It must not import Django, because the offline verifier uses it."""

from collections.abc import Iterable, Sequence
from hashlib import sha256


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """Computes a root from leaves that are added in order. It keeps only one hash for each level of the tree."""

    def __init__(self) -> None:
        self.count = 0
        self._peaks: list[bytes] = []

    def add(self, leaf: bytes) -> None:
        node = leaf_hash(leaf)
        self.count += 1
        size = self.count
        while size % 2 == 0:
            node = node_hash(self._peaks.pop(), node)
            size //= 2
        self._peaks.append(node)

    def root(self) -> bytes:
        if not self._peaks:
            return sha256().digest()
        node = self._peaks[-1]
        for peak in reversed(self._peaks[:-1]):
            node = node_hash(peak, node)
        return node


def root(leaves: Iterable[bytes]) -> bytes:
    tree = Tree()
    for leaf in leaves:
        tree.add(leaf)
    return tree.root()


class Prover:
    """Takes leaves in order, and collects the inclusion paths of the chosen ones in that one pass."""

    def __init__(self) -> None:
        self.count = 0
        self._paths: dict[int, list[bytes]] = {}
        # Each full subtree's hash, and the growing paths of the chosen leaves under it.
        self._peaks: list[tuple[bytes, list[list[bytes]]]] = []

    def add(self, leaf: bytes, *, chosen: bool) -> None:
        paths = [self._paths.setdefault(self.count, [])] if chosen else []
        self._peaks.append((leaf_hash(leaf), paths))
        self.count += 1
        size = self.count
        while size % 2 == 0:
            self._join_last_two()
            size //= 2

    def finish(self) -> dict[int, list[bytes]]:
        """Returns the path of each chosen leaf by its position. A path runs from the leaf's sibling up to the
        root.
        """
        while len(self._peaks) > 1:
            self._join_last_two()
        return self._paths

    def _join_last_two(self) -> None:
        (right, right_paths), (left, left_paths) = self._peaks.pop(), self._peaks.pop()
        for path in left_paths:
            path.append(right)
        for path in right_paths:
            path.append(left)
        self._peaks.append((node_hash(left, right), left_paths + right_paths))


def includes(root_hash: bytes, count: int, position: int, leaf: bytes, path: Sequence[bytes]) -> bool:
    """Whether `path` puts `leaf` at `position` of a tree with this root and `count` leaves."""
    if not 0 <= position < count:
        return False
    node, siblings = leaf_hash(leaf), list(reversed(path))
    while count > 1:
        # The last node of an odd level has no sibling, and moves up unchanged.
        if position ^ 1 < count:
            if not siblings:
                return False
            node = node_hash(siblings.pop(), node) if position % 2 else node_hash(node, siblings.pop())
        position, count = position // 2, (count + 1) // 2
    return not siblings and node == root_hash
