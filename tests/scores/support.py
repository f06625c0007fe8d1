from django.db.models import Sum

from apps.otel.evaluated_turns import find_evaluated_turns
from apps.scores.joining import join_due_scores
from apps.scores.models import DailyScore
from apps.turns.models import Turn


def score(api, of, name="feedback", key=None, **members):
    """`of` is a turn's record, or a conversation's id."""
    target = {"conversation_id": of} if isinstance(of, str) else {"turn_id": of["turn_id"]}
    headers = {"Idempotency_Key": key} if key else {}
    return api.post("/v1/scores", {**target, "name": name, **members}, **headers)


def given(api, of, name="feedback", **members):
    response = score(api, of, name, **members)
    assert response.status_code == 201, response.text
    return response.json()


def listed(world, **query):
    response = world.agent.post("/v1/scores/search", query)
    assert response.status_code == 200, response.text
    return response.json()["items"]


def run_jobs():
    find_evaluated_turns()
    join_due_scores()


def kept():
    return set(Turn.objects.filter(kept_at__isnull=False).values_list("turn_id", flat=True))


def totals(**facts):
    sums = DailyScore.objects.filter(**facts).aggregate(
        all=Sum("scores", default=0), low=Sum("bad", default=0)
    )
    return sums["all"], sums["low"]
