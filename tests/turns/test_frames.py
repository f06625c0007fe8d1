import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.core import wire
from apps.core.crypto.vault import Vault
from apps.turns.records.frames import (
    Frame,
    encrypt_body,
    open_contents,
    open_frame,
    open_record_json,
    read_record,
    record_digest,
)
from apps.turns.records.record import TurnRecord
from tests.support.records import turn

VAULT = Vault(bytes(range(32)))
# The same turn, as each version stored its frame and its values.
STORED = {
    1: (
        "021b56793048c38ce21ff1bf895c1731d6230777eed4a741781d07005b11fc71e68bb3345353ad7406017f6fcf75a989e5003f60646cf368a144cd55b2047b376601e4c4122405a9433502b9dab683823c85abdc3e3c19639b6f1f96e0609c6af9ea1d00696c19ccdfe46653235eb5f4a2293d07735d80e28ad597b5",
        "01222d44406f460c1958164350195cc25a90c8cc468f185db38fab42038105da4846412b6eb8274604465b39c5b43dcd94e7be6ed1e14feb19f778ab7fe0",
    ),
    2: (
        "0392d4c1bdf731531d53c121815a8ae8666db0a57dff3e42eb905c0f072d80ccb0600b660e51d57ad81c91bf5ca17dc034322489d0be4b8a3b9c31281883fd4915007452017a8cfca981a022eed1a5",
        "03bab5e15b1c464f6e551a231a1b87071ff0a44c9c02dd593650d77c01729a340b89c17ecb8ca5779d4c7a4c2ef72d5c26cc916e9985",
    ),
}


@pytest.mark.parametrize("version", STORED)
def test_every_stored_version_opens_with_the_digest_that_was_sealed(version):
    frame, contents = map(bytes.fromhex, STORED[version])
    record = open_frame(VAULT, "t1", frame).record
    assert (record.turn_id, record.conversation_id, record.agent.name) == ("t1", "c1", "a")
    assert bytes(open_contents(VAULT, "t1", contents)["b:1"]) == b'{"order":"1042"}'
    digest = record_digest(open_record_json(VAULT, "t1", frame))
    assert digest.hex() == "e40600fcc5684bcd5dcbafdcd6e79210943f9851b277060694cb1b59c439bc6b"


@given(st.from_regex(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", fullmatch=True), st.integers(0, 20_000))
def test_a_body_opens_as_it_was_encrypted(turn_id, size):
    record = wire.convert(turn(turn_id=turn_id, mode="hash_only"), TurnRecord)
    body = encrypt_body(VAULT, Frame(record), {"b:1": "é" * size})
    assert read_record(open_record_json(VAULT, turn_id, body.frame)) == record
    assert open_frame(VAULT, turn_id, body.frame).record == record
    assert bytes(open_contents(VAULT, turn_id, body.contents)["b:1"]).decode() == f'"{"é" * size}"'
