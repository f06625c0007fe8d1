"""Decides which failures are the same problem, by leaving out of an error what differs each time it happens."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

import msgspec

from apps.problems.models import Problem
from apps.spaces.models import Space
from apps.turns.models import Cohort
from apps.turns.records.details import Failure
from apps.turns.records.failures import Failed

# What follows the first words of an error is usually the data that it is about.
_MOST_WORDS = 8
_LONGEST_LINE = 400
_HTTP_STATUS = re.compile(
    r"(?:^|(?<!\w )\bcode\W{1,3}|\b(?:http|status|error|returned|responded|answered)[a-z_]*(?:/[\d.]+| with| code)?\W{1,3})"
    r"([45]\d\d)(?![\w.,]\w|\w)",
    re.IGNORECASE,
)
# Where a service's answer says what went wrong, in JSON or as Python prints it.
_STATED_REASON = re.compile(
    r"""["'](?:error_?)?(?:error|message|msg|detail|title|reason|code)["']: ?(["'])((?:\\.|(?!\1)[^\\])*)""",
    re.IGNORECASE,
)
# An apostrophe inside a word, as in "can't", does not open a quotation.
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|“[^”]*”)|[\[{(<].*?(?:[\]})>]|$)""")
_CLAUSE_END = re.compile(r"[.:;!?](?:\s|$)")
_PLAIN_WORD = re.compile(r"[^\W\d]+(?:['\N{RIGHT SINGLE QUOTATION MARK}-][^\W\d]+)?")
# Chinese and Japanese put no space around a number or an id.
_UNSPACED = re.compile("[\u3040-\u9fff]+")
# Such as `OUT_OF_STOCK`, `ReadTimeout` and `ECONNRESET`.
_ERROR_NAME = re.compile(r"\w+_\w+|\w+(?:Error|Exception|Timeout)|E[A-Z]{6,}")
# Errors often have these with a capital, as in "Bad Gateway" and "Connection Refused". None is a name.
_ERROR_WORDS = re.compile(
    "not|bad|too|many|found|allowed|authorized|unauthorized|forbidden|denied|refused|reset|closed|invalid|missing|"
    "expired|exceeded|failed|conflict|required|unavailable|timeout|gateway|request|requests|server|error",
    re.IGNORECASE,
)


class Signature(NamedTuple):
    """What the failures of one problem have in common."""

    source_id: UUID
    agent: str
    kind: str
    name: str
    timed_out: bool
    reason: str
    # Customers' text, which is only ever stored inside the hash.
    error: str

    def key(self, space: Space) -> UUID:
        return space.vault.keyed_hash("problem", msgspec.json.encode(self).decode())

    @property
    def subject(self) -> tuple[UUID, str, str, str]:
        return self.source_id, self.agent, self.kind, self.name

    def with_any_error(self) -> "Signature":
        return self._replace(timed_out=False, reason=Problem.Reason.VARIOUS, error="")

    def with_any_subject(self) -> "Signature":
        return self.with_any_error()._replace(agent="", kind=Problem.Kind.OTHER, name="")


def signature_of(cohort: Cohort, failed: Failed) -> Signature:
    # The name of an agent's span may hold a route or an id, and the agent is named already. PostgreSQL refuses NUL.
    name = cohort.agent if failed.kind == "agent" else failed.name.replace("\0", "")
    is_known = failed.reason and (failed.reason.type or failed.reason.message)
    reason = Problem.Reason.ONE if is_known else Problem.Reason.UNKNOWN
    error = kind_of_error(failed.reason) if failed.reason else ""
    return Signature(cohort.source_id, cohort.agent, failed.kind, name, failed.timed_out, reason, error)


def kind_of_error(failure: Failure) -> str:
    """Its type, its HTTP status and its first plain words: no numbers, ids, addresses, names or quotations."""
    line = failure.headline[:_LONGEST_LINE]
    status = _HTTP_STATUS.search(line)
    reasons = [stated[2].replace("\\", "") for stated in _STATED_REASON.finditer(line)]
    words = [word for text in (line, *reasons) for word in _plain_words(text)]
    return " ".join([failure.type, status[1] if status else "", *words[:_MOST_WORDS]]).strip()


def _plain_words(text: str) -> Iterator[str]:
    clauses = _CLAUSE_END.split(_UNSPACED.sub(r" \g<0> ", _QUOTED.sub(" * ", text)))
    for number, clause in enumerate(clauses):
        tokens = [token.strip(",") for token in clause.split()]
        # A capital marks a name or a code, unless it begins a sentence. "Not found: Maria Silva" has one sentence.
        is_sentence = number == 0 or len(tokens) < 2 or not tokens[-1].istitle() or tokens[1].islower()
        for position, word in enumerate(tokens):
            is_name = word[:1].isupper() and (position > 0 or not is_sentence)
            if _PLAIN_WORD.fullmatch(word) and (
                not is_name or text.isupper() or _ERROR_NAME.fullmatch(word) or _ERROR_WORDS.fullmatch(word)
            ):
                yield word.casefold()
