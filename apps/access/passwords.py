from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from apps.access.models import User

# zxcvbn scores from 0 to 4, and 3 stands for at least a hundred million guesses.
LOWEST_SCORE = 3
# zxcvbn refuses longer text, because its time grows quickly with the length.
SCORED_LENGTH = 72


class GuessablePasswordValidator:
    """Refuses long passwords that are still easy to guess: sequences, repeats, keyboard rows and dates."""

    def validate(self, password: str, user: User | None = None) -> None:
        # Its word lists take memory, so only a process that checks a password loads them.
        from zxcvbn import zxcvbn

        known = ["niadra", "console", *([user.email] if user else [])]
        if zxcvbn(password[:SCORED_LENGTH], known)["score"] < LOWEST_SCORE:
            raise ValidationError(
                _("This password is easy to guess. Try several unrelated words."), code="password_guessable"
            )

    def get_help_text(self) -> str:
        return _("Your password cannot be a sequence, a repeat or a row of keys.")
