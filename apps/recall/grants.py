"""Applies a policy's rules to a pair of sources: the one that reads, and the one that recorded an event."""

from collections.abc import Iterable

from apps.spaces.documents import Policy, Rule
from apps.spaces.models import Source
from apps.spaces.vocabulary import above

_INTERNAL_AUDIENCES = ("internal_agent", "human")


def has_rules(reader: Source) -> bool:
    """Whether the policy in force has a rule for one of the source's purposes. It makes no query."""
    return bool(reader.purposes) and any(
        rule.purpose in reader.purposes for rule in reader.space.policy.rules
    )


def rules_between(policy: Policy, reader: Source, author: Source, kind: str) -> list[Rule]:
    """The rules that release this kind of the author's events to the reader, at some level of verification."""
    return [
        rule
        for rule in policy.rules
        if rule.purpose in reader.purposes and kind in rule.kinds and _reaches(rule, reader, author)
    ]


def _reaches(rule: Rule, reader: Source, author: Source) -> bool:
    return (
        rule.origin == "any"
        or reader.id == author.id
        or (rule.origin == "vendor" and same_vendor(reader, author))
    )


def trusts(policy: Policy, reader: Source, author: Source) -> bool:
    """Whether the author's `identify` and `verify` count in the reader's reads.

    Another vendor's count only if the reader may read that vendor's events too. Otherwise one vendor could make
    the other's agent take one customer for another. A source may have been revoked for doing just that.
    """
    if author.revoked_at:
        return False
    if reader.id == author.id or not author.vendor or same_vendor(reader, author):
        return True
    return any(rule.origin == "any" and rule.purpose in reader.purposes for rule in policy.rules)


def same_vendor(one: Source, other: Source) -> bool:
    """Two sources with no vendor are not the same vendor's, because someone may just have left the field empty."""
    first, second = (source.vendor.strip().casefold() for source in (one, other))
    return bool(first) and first == second


def satisfies(level: str, minimum: str) -> bool:
    """`no_customer` is outside the scale. It proves nothing about a customer, and nothing else stands for it."""
    if "no_customer" in (level, minimum):
        return minimum in (level, "V0")
    return not above(minimum, level)


def reachable_levels(rules: Iterable[Rule], reader: Source) -> set[str]:
    """The least levels at which these rules release to the reader, leaving out those above its ceiling."""
    levels = {
        rule.min_verification
        for rule in rules
        if not above(rule.min_verification, reader.verification_ceiling)
    }
    return {level for level in levels if not any(satisfies(level, other) for other in levels - {level})}


def reads_internal_notes(reader: Source) -> bool:
    return reader.audience in _INTERNAL_AUDIENCES
