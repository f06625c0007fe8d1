"""Notes what a record lost on its way in, so that nothing is dropped in silence."""

from apps.turns.records.record import MAX_OMISSIONS, Omission, OmissionReason, TurnRecord


def note_omission(
    record: TurnRecord,
    field: str,
    reason: OmissionReason,
    count: int = 1,
    *,
    name: str | None = None,
    partial: bool = True,
) -> None:
    """`field` is a path of the schema, without indexes or the sender's text."""
    if partial and record.completeness != "incomplete":
        record.completeness = "partial"
    if partial:
        record.flags = sorted({*record.flags, "truncated"})
    for noted in record.omissions:
        if (noted.field, noted.reason) == (field, reason):
            noted.count += count
            return
    record.omissions = [*record.omissions, Omission(field, reason, count, name)][:MAX_OMISSIONS]
