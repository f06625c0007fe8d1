import pytest

from apps.core.crypto.vault import Unreadable, Vault

KEY = bytes(range(32))


def test_payload_opens_only_in_its_place_and_unaltered():
    payload = Vault(KEY).encrypt(b"text", "here")
    assert Vault(KEY).decrypt(payload, "here") == b"text"
    for key, data, place in [
        (KEY, payload, "there"),
        (KEY, b"\2" + payload[1:], "here"),
        (KEY[::-1], payload, "here"),
    ]:
        with pytest.raises(Unreadable):
            Vault(key).decrypt(data, place)


def test_version_1_payloads_and_keyed_hashes_stay_readable():
    assert (
        Vault(KEY).decrypt(
            bytes.fromhex(
                "01e8a9e3543f0b5788c2a1c45e6ed92b95b91caee7a931d4376b4c5970db7dd23a45d5fb0a1cd7ce071e"
            ),
            "here",
        )
        == b"text"
    )
    assert str(Vault(KEY).keyed_hash("conversation", "c1")) == "23324162-c3d6-7401-5368-14c374139be5"


def test_payloads_that_use_the_dictionary_stay_readable():
    payload = bytes.fromhex(
        "02239e80e0b85ed0fdd98b72e5976296e3af36e1d657bb2c1e107aa990938735f01b6d8bca2e108ca2e4265e77dcf796bbd6"
    )
    assert Vault(KEY).decrypt(payload, "here") == b'{"record":{"fidelity":"gold","completeness":"complete"}}'
