"""What a customer would write from the protocol alone, with none of the product's code."""

from hashlib import sha256

import rfc8785


def merkle_root(leaves):
    level = [sha256(b"\0" + leaf).digest() for leaf in leaves] or [sha256().digest()]
    while len(level) > 1:
        pairs = [level[start : start + 2] for start in range(0, len(level), 2)]
        level = [sha256(b"\1" + b"".join(pair)).digest() if len(pair) == 2 else pair[0] for pair in pairs]
    return level[0].hex()


def index_root(rows):
    leaves = []
    for row in rows:
        leaf = sha256(rfc8785.dumps({name: cell for name, cell in row.items() if name != "digest"}))
        assert row["digest"] == f"sha256:{leaf.hexdigest()}"
        leaves.append(leaf.digest())
    return merkle_root(leaves)
