"""Makes and changes scenarios."""

from collections.abc import Callable, Collection, Sequence
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.conversations.receipt_links import link_receipt
from apps.core.chunks import in_chunks
from apps.core.days import day_of
from apps.core.errors import Conflict, Invalid, NotFound
from apps.core.masking import mask_text
from apps.replay.assertions import Assertion, clean_assertions, dump_assertions
from apps.replay.hindsight import command_would_catch
from apps.replay.models import Revision, Scenario, Step
from apps.replay.recordings import RecordedTurn, read_recordings
from apps.replay.selectors import MAX_TURNS, latest_turns, replayable_among, scenario_in, turns_by_row
from apps.replay.sub_turns import rows_with_sub_turns
from apps.replay.suggestions import suggest
from apps.spaces.models import Space
from apps.spaces.selectors import require_feature
from apps.turns.models import Turn
from apps.turns.storage.keeping import keep, lock_keeping
from apps.turns.storage.macs import update_turns
from apps.turns.storage.retention import live_turns

LONGEST_NAME = 256


@transaction.atomic
def create_scenario(
    space: Space,
    *,
    turn_ids: Sequence[str],
    name: str | None = None,
    assertions: Sequence[Assertion] = (),
    description: str = "",
    origin: Scenario.Origin = Scenario.Origin.MANUAL,
    actor: Actor,
) -> Scenario:
    """Keeps the turns. With no assertions it suggests some. The description is read, and stored nowhere."""
    require_feature(space, "turns")
    lock_keeping(space)
    turns = _turns_named(space, list(dict.fromkeys(turn_ids)))
    is_complaint = origin == Scenario.Origin.REPORT
    recordings = read_recordings(space, turns, actor=actor) if is_complaint or not assertions else []
    chosen = clean_assertions(assertions or suggest(recordings, description), turn_ids)
    scenario = Scenario.objects.create(
        space=space,
        name=_clean_name(name or default_name(turns[0])),
        stored_assertions=dump_assertions(chosen),
        origin=origin,
        misses_complaint=is_complaint and not command_would_catch(chosen, recordings),
    )
    Step.objects.bulk_create(
        Step(scenario=scenario, position=position, turn_id=turn.turn_id, turn_row=turn.id)
        for position, turn in enumerate(turns, 1)
    )
    rows = rows_with_sub_turns(space, turns)
    keep(space, Turn.objects.filter(id__in=rows), Turn.KeptReason.SCENARIO)
    renew(rows)

    conversations = {turn.conversation_id for turn in turns}
    receipt = write_receipt(
        space.id,
        "scenario.created",
        actor=actor,
        target=f"scenario:{scenario.id}",
        item_ids=[turn.turn_id for turn in turns],
        conversation_key=next(iter(conversations)) if len(conversations) == 1 else None,
        detail={"origin": origin.value, "assertions": len(chosen)},
    )
    link_receipt(receipt, conversations)
    return scenario


def create_from_report(
    space: Space,
    *,
    conversation_key: UUID | None = None,
    turn_ids: Sequence[str] = (),
    name: str | None = None,
    description: str = "",
    actor: Actor,
) -> Scenario:
    """Of the turns named, after as many of the conversation's last turns as there is room for.

    A turn that cannot be replayed would keep every run from passing, so it is left out unless all are like that.
    """
    if conversation_key:
        latest = latest_turns(space, conversation_key)
        found = [turn.turn_id for turn in replayable_among(space, latest) or latest]
        if not (found or turn_ids):
            raise NotFound(_("This conversation has no turns: they have expired, or were never recorded."))
        others = [turn_id for turn_id in found if turn_id not in turn_ids]
        dropped = set(others[: max(len(others) + len(set(turn_ids)) - MAX_TURNS, 0)])
        turn_ids = [turn_id for turn_id in (*found, *turn_ids) if turn_id not in dropped]
    return create_scenario(
        space,
        turn_ids=turn_ids,
        name=name,
        description=description,
        origin=Scenario.Origin.REPORT,
        actor=actor,
    )


@transaction.atomic
def update_scenario(
    space: Space,
    scenario_id: str | UUID,
    *,
    name: str | None = None,
    assertions: Sequence[Assertion] | None = None,
    status: str | None = None,
    turn_ids: Collection[str] | None = None,
    base_version: int | None = None,
    actor: Actor,
) -> Scenario:
    """None leaves a member as it is. `turn_ids` are the turns that stay: the others go, with their assertions.

    `base_version` is the version that the editor was looking at.
    """
    require_feature(space, "turns")
    lock_keeping(space)
    scenario = scenario_in(space, scenario_id)
    if base_version is not None and base_version != scenario.version:
        raise Conflict(_("Someone changed this scenario while you were editing it. Open it again."))

    leaving = _turns_leaving(scenario, turn_ids)
    wanted = {"name": name and _clean_name(name), "status": status}
    if assertions is not None:
        assertions = clean_assertions(assertions, set(scenario.turn_ids) - leaving)
        wanted["stored_assertions"] = dump_assertions(assertions)
    changes = {column: new for column, new in wanted.items() if new and new != getattr(scenario, column)}
    if not (changes or leaving):
        return scenario

    version = scenario.version + 1
    if scenario.judgements.filter(scenario_version=scenario.version).exists():
        scenario.revisions.create(version=scenario.version, stored_assertions=scenario.stored_assertions)
    scenario.steps.filter(turn_id__in=leaving).delete()
    Scenario.objects.filter(id=scenario.id).update(**changes, version=version, updated_at=timezone.now())
    scenario = scenario_in(space, scenario_id)
    if leaving:
        forget_assertions(scenario, lambda assertion: assertion.turn_id in leaving)
    if scenario.origin == Scenario.Origin.REPORT and (leaving or "stored_assertions" in changes):
        recordings = recordings_of(space, scenario, actor=actor)
        scenario.misses_complaint = not command_would_catch(scenario.assertions, recordings)
        scenario.save(update_fields=["misses_complaint"])

    changed = ",".join(
        sorted([column.removeprefix("stored_") for column in changes] + ["turn_ids"] * bool(leaving))
    )
    write_receipt(
        space.id,
        "scenario.updated",
        actor=actor,
        target=f"scenario:{scenario.id}",
        detail={"version": version, "changed": changed, "status": changes.get("status")},
    )
    return scenario


def _turns_leaving(scenario: Scenario, staying: Collection[str] | None) -> set[str]:
    if staying is None:
        return set()
    if not staying or not set(staying).issubset(scenario.turn_ids):
        raise Invalid("turn_ids", _("name one or more of this scenario's own turns"))
    return set(scenario.turn_ids).difference(staying)


def forget_assertions(scenario: Scenario, goes: Callable[[Assertion], bool]) -> None:
    """Takes them out of the scenario and of what its earlier runs show, because they may quote a turn."""
    versions: list[Scenario | Revision] = [scenario, *scenario.revisions.all()]
    for version in versions:
        version.assertions = [one for one in version.assertions if not goes(one)]
        version.stored_assertions = dump_assertions(version.assertions)
        version.save(update_fields=["stored_assertions"])


def recordings_of(space: Space, scenario: Scenario, *, actor: Actor) -> list[RecordedTurn]:
    """Of the turns that are still there, in the scenario's order."""
    turns = turns_by_row(space, [scenario])
    present = [turns[step.turn_row] for step in scenario.steps.all() if step.turn_row in turns]
    return read_recordings(space, present, actor=actor)


def renew(rows: Sequence[int]) -> None:
    """Restarts `scenario_days`. Call it under `lock_keeping`, and only for live turns: it would revive others."""
    for chunk in in_chunks(rows):
        update_turns(Turn.objects.filter(id__in=chunk), last_run_at=timezone.now())


def default_name(first: Turn) -> str:
    return f"{first.cohort.agent[:200]} {day_of(first.started_at)}"


def _clean_name(name: str) -> str:
    if not 1 <= len(name := name.strip()) <= LONGEST_NAME:
        raise Invalid("name", _("write 1 to 256 characters"))
    return mask_text(name, {})[:LONGEST_NAME]


def _turns_named(space: Space, turn_ids: list[str]) -> list[Turn]:
    if not 1 <= len(turn_ids) <= MAX_TURNS:
        raise Invalid("turn_ids", _("choose 1 to %(most)d turns") % {"most": MAX_TURNS})
    turns = live_turns(space).select_related("cohort")
    found = {turn.turn_id: turn for turn in turns.filter(turn_id__in=turn_ids)}
    if missing := [turn_id for turn_id in turn_ids if turn_id not in found]:
        raise NotFound(
            _("These turns have expired, or were never recorded: %(ids)s.") % {"ids": ", ".join(missing)}
        )
    return [found[turn_id] for turn_id in turn_ids]
