"""Looks into the search index as the holder of its key could."""

import numpy as np

from apps.core.crypto.vault import Vault
from apps.search import segments
from apps.search.models import Segment
from apps.search.terms import Kind, Term, hash_of, terms_in

_VAULT = Vault(b"a key for tests")


def is_indexed_under(stored, any_of):
    """Whether a row with this JSON would have all the terms of one of these lists."""
    rows = [b'{"before":"1234567 dGVzdA"}', stored, b'{"after":"YWJj 7654321"}']
    hashes = {int(one) for found, owners in terms_in(_VAULT, rows) for one in found[owners == 1]}
    return any(all(hash_of(_VAULT, term) in hashes for term in terms) for terms in any_of)


def index_has(space, word):
    """Whether any stored segment has the word, in use or not."""
    wanted = hash_of(space.vault, Term(Kind.WORD, word.encode()))
    stored = (segments.load(space.vault, segment) for segment in Segment.objects.filter(space=space))
    return any(np.any(contents.postings // segments.MOST_ROWS == wanted) for contents in stored)
