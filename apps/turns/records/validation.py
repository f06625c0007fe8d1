"""What a record must satisfy beyond its schema."""

from msgspec import UNSET

from apps.core.errors import Invalid
from apps.core.wire import check_moment
from apps.spaces.documents import ContentMode, keeps_more
from apps.turns.records.record import TurnRecord


def check_record(record: TurnRecord, allowed: ContentMode) -> None:
    if keeps_more(record.content_mode, allowed):
        raise Invalid(
            "content_mode", f"this source may record at most `{allowed}`", code="content_mode_refused"
        )
    if not (record.conversation_id or record.task_id):
        raise Invalid("conversation_id", "required without a task_id")
    check_moment(record.started_at, "started_at")
    check_moment(record.ended_at, "ended_at")
    if record.ended_at and record.ended_at < record.started_at:
        raise Invalid("ended_at", "before started_at")

    seen = set()
    for index, call in enumerate(record.calls):
        if call.call_id in seen:
            raise Invalid(f"calls[{index}].call_id", "used by an earlier call")
        seen.add(call.call_id)

    _check_blob_uses(record)
    _check_blobs(record)


def _check_blob_uses(record: TurnRecord) -> None:
    for where, index, member, key in record.blob_uses():
        if key in record.blobs:
            continue
        # An SDK whose queue is full drops a read's value, says so, and leaves the key behind.
        if where == "reads" and record.completeness != "complete":
            record.reads[index].blob = None
        else:
            raise Invalid(
                f"output.{member}" if where == "output" else f"{where}[{index}].{member}", "names no blob"
            )


def _check_blobs(record: TurnRecord) -> None:
    mode = record.content_mode
    for key, blob in record.blobs.items():
        if mode != "stored":
            if blob.content is not UNSET and blob.content is not None:
                raise Invalid(f"blobs.{key}.content", f"not allowed in `{mode}` mode")
            blob.content = UNSET
        elif blob.content is UNSET and record.completeness == "complete":
            raise Invalid(f"blobs.{key}.content", "required in a complete `stored` record")
        if (blob.pointer is not None) != (mode == "pointer"):
            cause = "required" if mode == "pointer" else "not allowed"
            raise Invalid(f"blobs.{key}.pointer", f"{cause} in `{mode}` mode")
