from django.db import models

from apps.turns.models import Turn


class UndecidedSample(models.Model):
    """A turn that the sample takes if no later span moves it to a conversation."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="+", db_constraint=False)

    def __str__(self) -> str:
        return f"Undecided sample of turn row {self.turn_id}"
