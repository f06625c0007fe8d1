"""Makes and changes scenarios."""

from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.days import day_of
from apps.core.errors import Conflict, Invalid, NotFound
from apps.core.masking import mask_text
from apps.replay.assertions import Assertion, clean_assertions, dump_assertions
from apps.replay.models import Scenario, Step
from apps.replay.selectors import MAX_TURNS, latest_turns, scenario_in
from apps.replay.suggestions import suggest
from apps.spaces.models import Space
from apps.spaces.selectors import require_feature
from apps.turns.models import Turn
from apps.turns.queries.reading import open_turn, record_read
from apps.turns.storage.keeping import keep, lock_keeping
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
    chosen = assertions or suggest(
        [open_turn(space, turn, with_values=False).frame.record for turn in turns], description
    )
    scenario = Scenario.objects.create(
        space=space,
        name=_clean_name(name or default_name(turns[0])),
        stored_assertions=dump_assertions(clean_assertions(chosen, turn_ids)),
        origin=origin,
    )
    Step.objects.bulk_create(
        Step(scenario=scenario, position=position, turn_id=turn.turn_id, turn_row=turn.id)
        for position, turn in enumerate(turns, 1)
    )
    rows = Turn.objects.filter(id__in=[turn.id for turn in turns])
    keep(space, rows, Turn.KeptReason.SCENARIO)
    renew(rows)

    if not assertions:
        record_read(space, "scenario.turns_read", turns, actor=actor)
    conversations = {turn.conversation_id for turn in turns}
    write_receipt(
        space.id,
        "scenario.created",
        actor=actor,
        target=f"scenario:{scenario.id}",
        item_ids=[turn.turn_id for turn in turns],
        conversation_key=conversations.pop() if len(conversations) == 1 else None,
        detail={"origin": origin.value, "assertions": len(chosen)},
    )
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
    """Of the turns named, after as many of the conversation's last turns as there is room for."""
    if conversation_key:
        found = [turn.turn_id for turn in latest_turns(space, conversation_key)]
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
    base_version: int | None = None,
    actor: Actor,
) -> Scenario:
    """None leaves a member as it is. `base_version` is the version that the editor was looking at."""
    require_feature(space, "turns")
    lock_keeping(space)
    scenario = scenario_in(space, scenario_id)
    if base_version is not None and base_version != scenario.version:
        raise Conflict(_("Someone changed this scenario while you were editing it. Open it again."))

    wanted = {"name": name and _clean_name(name), "status": status}
    if assertions is not None:
        wanted["stored_assertions"] = dump_assertions(clean_assertions(assertions, scenario.turn_ids))
    changes = {column: new for column, new in wanted.items() if new and new != getattr(scenario, column)}
    if not changes:
        return scenario

    version = scenario.version + 1
    Scenario.objects.filter(id=scenario.id).update(**changes, version=version, updated_at=timezone.now())
    changed = ",".join(sorted(column.removeprefix("stored_") for column in changes))
    write_receipt(
        space.id,
        "scenario.updated",
        actor=actor,
        target=f"scenario:{scenario.id}",
        detail={"version": version, "changed": changed, "status": changes.get("status")},
    )
    return scenario_in(space, scenario_id)


def renew(turns: QuerySet[Turn]) -> None:
    """Restarts `scenario_days`. Under `lock_keeping`, and for live turns only: it would revive others."""
    turns.update(last_run_at=timezone.now())


def default_name(first: Turn) -> str:
    return f"{first.cohort.agent[:200]} {day_of(first.started_at)}"


def _clean_name(name: str) -> str:
    if not 1 <= len(name := name.strip()) <= LONGEST_NAME:
        raise Invalid("name", _("write 1 to 256 characters"))
    return mask_text(name, {})[:LONGEST_NAME]


def _turns_named(space: Space, turn_ids: list[str]) -> list[Turn]:
    if not 1 <= len(turn_ids) <= MAX_TURNS:
        raise Invalid("turn_ids", _("choose 1 to %(most)d turns") % {"most": MAX_TURNS})
    turns = live_turns(space).select_related("cohort", "conversation", "task", "body").defer("body__contents")
    found = {turn.turn_id: turn for turn in turns.filter(turn_id__in=turn_ids)}
    if missing := [turn_id for turn_id in turn_ids if turn_id not in found]:
        raise NotFound(
            _("These turns have expired, or were never recorded: %(ids)s.") % {"ids": ", ".join(missing)}
        )
    return [found[turn_id] for turn_id in turn_ids]
