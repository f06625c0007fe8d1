"""The conditions written in SQL, against the same rules in Python, on random rows."""

import random
from datetime import timedelta
from uuid import uuid4

from django.db.models import F
from django.utils import timezone

from apps.conversations.models import Alias, Conversation, Message
from apps.spaces.documents import SHORT_TIER
from apps.turns.models import Cohort, Turn
from apps.turns.storage import retention
from tests.support.records import turn


def ids(*groups):
    return {row.id for rows in groups for row in rows}


def test_a_row_is_readable_or_due_for_deletion_as_the_rules_say(world, monkeypatch):
    world.agent.send(turn())
    space, cohort, now, dice = world.space, Cohort.objects.get(), timezone.now(), random.Random(1)
    monkeypatch.setattr(timezone, "now", lambda: now)
    kept_for, run_for = (
        timedelta(days) for days in (space.recording.kept_days, space.recording.scenario_days)
    )

    def sometimes(chance, value):
        return value if dice.random() < chance else None

    def at_an_edge():
        return now - dice.choice([SHORT_TIER, kept_for, run_for]) + timedelta(microseconds=dice.randint(0, 1))

    conversations = Conversation.objects.bulk_create(
        Conversation(
            id=uuid4(), space=space, held=dice.random() < 0.1, promoted_at=sometimes(0.2, at_an_edge())
        )
        for _ in range(150)
    )
    aliases = {tuple(one.id for one in dice.sample(conversations, 2)) for _ in range(50)}
    Alias.objects.bulk_create(Alias(alias_key=alias, conversation_id=key) for alias, key in aliases)

    def placed():
        own, task = dice.sample(conversations, 2)
        return {"space": space, "conversation": own, "task": sometimes(0.3, task), "arrived_at": at_an_edge()}

    facts = {
        "cohort": cohort,
        "started_at": now,
        "tool_calls": 0,
        "model_calls": 0,
        "awaits_second_pass": False,
    }
    Turn.objects.bulk_create(
        Turn(
            turn_id=str(number),
            kept_since=sometimes(0.3, at_an_edge()),
            last_run_at=sometimes(0.1, at_an_edge()),
            **facts,
            **placed(),
        )
        for number in range(250)
    )
    # No turn is kept before it arrives.
    Turn.objects.filter(kept_since__lt=F("arrived_at")).update(arrived_at=F("kept_since"))
    messages = Message.objects.bulk_create(
        Message(id=uuid4(), source=world.source, occurred_at=now, mentions_card=False, **placed())
        for _ in range(400)
    )
    turns = list(Turn.objects.all())

    def within(moment, period):
        return moment is not None and now - moment < period

    def stays_anyway(row):
        return within(row.arrived_at, SHORT_TIER) or held & {row.conversation_id, row.task_id}

    held = {one.id for one in conversations if one.held}
    kept = [one for one in turns if within(one.kept_since, kept_for) or within(one.last_run_at, run_for)]
    with_kept_turn = {one.conversation_id for one in kept}
    kept_keys = with_kept_turn | {one.task_id for one in kept}
    kept_keys |= {one.id for one in conversations if within(one.promoted_at, kept_for)}
    kept_keys |= {key for pair in aliases if with_kept_turn & set(pair) for key in pair}

    live = ids(kept, filter(stays_anyway, turns))
    assert ids(retention.live_turns(space)) == live != ids(turns)
    assert ids(*retention.expired_turns(space, space.recording)) == ids(turns) - live
    live = ids(one for one in messages if stays_anyway(one) or one.conversation_id in kept_keys)
    assert ids(retention.live_messages(space)) == live != ids(messages)
    assert ids(retention.expired_messages(space)) == ids(messages) - live
