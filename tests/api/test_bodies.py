import gzip
import random

import pytest
import zstandard
from django.test import RequestFactory

from apps.api.bodies import MIB, Limits, body_of
from apps.core.errors import Invalid, TooLarge

ENCODERS = [
    ("gzip", gzip.compress),
    ("zstd", zstandard.compress),
    ("zstd", zstandard.ZstdCompressor(write_checksum=True).compress),
]


def read(sent, encoding):
    request = RequestFactory().post("/", sent, "application/json", headers={"Content-Encoding": encoding})
    with body_of(request, Limits(4 * MIB, 2 * MIB)) as body:
        return body


@pytest.mark.parametrize(("encoding", "encode"), ENCODERS)
def test_a_body_that_is_cut_anywhere_is_refused(encoding, encode):
    chance = random.Random(1)
    for text in (b"{}", b"a" * 300_000, chance.randbytes(300), chance.randbytes(150_000).hex().encode()):
        sent = encode(text)
        assert read(sent + sent, encoding) == text + text
        cuts = {*chance.choices(range(1, len(sent)), k=200), *range(len(sent) - 9, len(sent))}
        for cut in cuts:
            with pytest.raises(Invalid, match=f"not valid {encoding} data"):
                read(sent[:cut], encoding)


@pytest.mark.parametrize(("encoding", "encode"), ENCODERS)
def test_a_body_is_whole_up_to_the_last_byte_of_its_limit(encoding, encode):
    for size in (0, MIB - 1, MIB, MIB + 1, MIB + 200, 2 * MIB):
        assert read(encode(b"a" * size), encoding) == b"a" * size
    with pytest.raises(TooLarge):
        read(encode(b"a" * (2 * MIB + 1)), encoding)
