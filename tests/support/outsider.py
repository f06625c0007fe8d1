"""What a customer would write from the protocol and the manual alone, with none of the product's code."""

import io
import json
import zipfile
from hashlib import sha256

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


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


def receipt_hash(receipt):
    hashed = "version receipt_id chain_id seq at kind action actor target conversation_key item_ids detail note_digest prev_hash"
    return sha256(rfc8785.dumps({name: receipt[name] for name in hashed.split()})).hexdigest()


def check_signature(public_key, signature, message):
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(bytes.fromhex(signature), message)


def root_by_path(leaf, position, count, path):
    """Splits from the top, as RFC 6962 defines a path."""
    if count == 1:
        assert not path
        return sha256(b"\0" + leaf).digest()
    left, sibling = 1 << (count - 1).bit_length() - 1, bytes.fromhex(path[-1])
    if position < left:
        return sha256(b"\1" + root_by_path(leaf, position, left, path[:-1]) + sibling).digest()
    return sha256(b"\1" + sibling + root_by_path(leaf, position - left, count - left, path[:-1])).digest()


def proved_turns(case_file, public_key):
    """The ids of the turns whose records a case file proves."""
    message = b"niadra-console/case/1 " + sha256(case_file[:-128]).hexdigest().encode()
    check_signature(public_key, case_file[-128:].decode(), message)
    archive = zipfile.ZipFile(io.BytesIO(case_file))
    case = json.loads(archive.read("case.json"))
    seals = {}
    for day, seal in case["seals"].items():
        check_signature(public_key, seal["signature"], seal["statement"].encode())
        seals[day] = json.loads(seal["statement"])

    for receipt in case["receipts"]:
        assert receipt_hash(receipt) == receipt["hash"]
        if seal := seals.get(receipt["at"][:10]):
            tree, proof = seal["receipts"], receipt["proof"]
            root = root_by_path(
                bytes.fromhex(receipt["hash"]), proof["position"], tree["count"], proof["path"]
            )
            assert root.hex() == tree["tree_root"]

    proved = [turn for turn in case["turns"] if turn["proof"] and not turn["withheld"]]
    for turn in proved:
        tree, proof = seals[turn["index"]["kept_at"][:10]]["turns"], turn["proof"]
        place, digest = (proof["position"], tree["count"]), proof["record_digest"]
        assert (
            root_by_path(sha256(rfc8785.dumps(turn["index"])).digest(), *place, proof["path"]).hex()
            == tree["root"]
        )
        assert root_by_path(bytes.fromhex(digest), *place, proof["record_path"]).hex() == tree["records_root"]
        for receipt in case["receipts"]:
            if receipt["action"] == "turn.rewritten" and receipt["detail"]["before"] == digest:
                digest = receipt["detail"]["after"]
        assert sha256(archive.read(turn["record"])).hexdigest() == digest
    return [turn["turn_id"] for turn in proved]


def proved_messages(case_file):
    """The texts of the messages that a case file proves. `proved_turns` checks its signatures."""
    case = json.loads(zipfile.ZipFile(io.BytesIO(case_file)).read("case.json"))
    proved = [message for message in case["messages"] if message["proof"]]
    for message in proved:
        tree, proof = json.loads(case["seals"][message["day"]]["statement"])["messages"], message["proof"]
        place, digest = (proof["position"], tree["count"]), proof["record_digest"]
        leaf = sha256(rfc8785.dumps(message["index"])).digest()
        assert root_by_path(leaf, *place, proof["path"]).hex() == tree["root"]
        assert root_by_path(bytes.fromhex(digest), *place, proof["record_path"]).hex() == tree["records_root"]
        for receipt in case["receipts"]:
            if receipt["action"] == "message.rewritten" and receipt["detail"]["before"] == digest:
                digest = receipt["detail"]["after"]
        assert sha256(message["record"].encode()).hexdigest() == digest
    return [json.loads(message["record"])["item"]["content"].get("text") for message in proved]
