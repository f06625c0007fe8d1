from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from apps.scores.counts import count_scores, scores_between
from apps.scores.models import Grade


def test_a_window_counts_its_current_scores_and_the_bad_ones(world):
    space, now = world.space, timezone.now()
    grade = Grade.objects.create(space=space, name="feedback", last_used_on=now.date())
    for minutes, bad, replaced in (1, True, False), (2, False, False), (3, True, True), (9, True, False):
        at = now - timedelta(minutes=minutes)
        space.scores.create(id=uuid4(), slot=uuid4(), grade=grade, bad=bad, replaced=replaced, created_at=at)

    since = now - timedelta(minutes=5)
    assert count_scores(scores_between(space, since, now)) == (2, 1)
    assert count_scores(scores_between(space, since, now, name="tone")) == (0, 0)
