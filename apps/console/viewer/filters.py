"""The turn list's filter, which lives in the URL, and the menus that change it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, get_args
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from apps.approvals.changes import MODE_NAMES
from apps.console.templatetags.console import words
from apps.core.errors import Invalid
from apps.core.wire import check_moment
from apps.scores.filtering import ScoreFilter
from apps.spaces.models import Source
from apps.turns.queries.search import TurnFilter
from apps.turns.records.record import FLAGS, Fidelity, Kind

MOST_NAMES = 100
_WINDOWS = {
    "1h": (_("Last hour"), timedelta(hours=1)),
    "24h": (_("Last 24 hours"), timedelta(days=1)),
    "7d": (_("Last 7 days"), timedelta(days=7)),
    "30d": (_("Last 30 days"), timedelta(days=30)),
}
_BLOCKERS = {
    "none": _("Replayable"),
    "any": _("Not replayable"),
    "content_mode": _("Digests only"),
    "fidelity": _("Not gold fidelity"),
    "completeness": _("Not complete"),
    "missing_pin": _("A pin is missing"),
}
_VERDICTS = {"bad": _("Scored bad"), "not_bad": _("Not bad"), "any": _("Scored"), "none": _("Not scored")}
# Only other pages link to these filters, so each has a menu only while it is in use.
_FROM_LINKS = ("vendor", "channel", "build", "label", "below")
_TIMES = ("within", "since", "until")


def _named(names: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, capfirst(words(name))) for name in names]


class FilterForm(forms.Form):
    source = forms.UUIDField(label=_("Source"), required=False)
    vendor = forms.CharField(label=_("Vendor"), required=False, max_length=256, strip=False)
    channel = forms.CharField(label=_("Channel"), required=False, max_length=256, strip=False)
    agent = forms.CharField(label=_("Agent"), required=False, max_length=256, strip=False)
    flag = forms.MultipleChoiceField(label=_("Flag"), required=False, choices=_named(FLAGS))
    score = forms.CharField(label=_("Score"), required=False, max_length=64)
    verdict = forms.ChoiceField(label=_("Verdict"), required=False, choices=list(_VERDICTS.items()))
    label = forms.CharField(label=_("Label"), required=False, max_length=64)
    # This is text, because a filter's empty values are dropped, and the number 0 would be one.
    below = forms.RegexField(
        r"^-?[0-9]{0,15}\.?[0-9]{1,15}(?:[eE]-?[0-9]{1,2})?\Z", label=_("Value below"), required=False
    )
    build = forms.CharField(label=_("Build"), required=False, max_length=64)
    blocker = forms.ChoiceField(label=_("Replay"), required=False, choices=list(_BLOCKERS.items()))
    tier = forms.ChoiceField(
        label=_("Tier"), required=False, choices=[("kept", _("Kept")), ("short", _("Short"))]
    )
    level = forms.ChoiceField(
        label=_("Level"), required=False, choices=[("top", _("Top-level turns")), ("sub", _("Sub-turns"))]
    )
    model = forms.CharField(label=_("Model"), required=False, max_length=256, strip=False)
    mode = forms.ChoiceField(
        label=_("Mode"), required=False, choices=[(mode, capfirst(name)) for mode, name in MODE_NAMES.items()]
    )
    kind = forms.ChoiceField(label=_("Kind"), required=False, choices=_named(get_args(Kind)))
    fidelity = forms.ChoiceField(label=_("Fidelity"), required=False, choices=_named(get_args(Fidelity)))
    within = forms.ChoiceField(
        label=_("Time"), required=False, choices=[(name, label) for name, (label, _span) in _WINDOWS.items()]
    )
    since = forms.DateTimeField(required=False)
    until = forms.DateTimeField(required=False)
    # The keyed hash. The sender's own id travels only in a POST body.
    conversation = forms.UUIDField(required=False)
    # The token of a search by text. See `searching`.
    search = forms.SlugField(required=False, max_length=64)


@dataclass(frozen=True)
class Option:
    label: str
    query: str
    chosen: bool


@dataclass(frozen=True)
class Menu:
    name: str
    label: str
    options: list[Option]
    active: bool
    query_without: str
    # The rest of the filter, for a form inside the menu to carry.
    others: list[tuple[str, str]]
    # It has more names than it lists, so one can be typed.
    overflows: bool

    @property
    def chosen(self) -> str:
        return ", ".join(option.label for option in self.options if option.chosen)


class ListFilter:
    def __init__(self, query: QueryDict) -> None:
        self._form = FilterForm(query)
        for name, errors in self._form.errors.items():
            raise Invalid(name, errors[0])
        self.values: dict[str, Any] = {
            name: value for name, value in self._form.cleaned_data.items() if value
        }
        for name in ("since", "until"):
            check_moment(self.values.get(name), name)

    @property
    def search(self) -> str:
        return self.values.get("search", "")

    def wanted(self, *, beside_search: bool = False, by_conversation: bool = False) -> TurnFilter:
        """It has no text. A caller that does not search for the text itself would get turns that do not match."""
        if self.search and not beside_search:
            raise Invalid("", _("This works on a filtered list, but not on the results of a search."))
        values = self.values
        since = values.get("since")
        if "within" in values:
            since = timezone.now() - _WINDOWS[values["within"]][1]
        return TurnFilter(
            source_id=values.get("source"),
            vendor=values.get("vendor", ""),
            channel=values.get("channel", ""),
            flags=values.get("flag", ()),
            content_mode=values.get("mode", ""),
            conversation_key=values.get("conversation"),
            build_hash=values.get("build", ""),
            conditions=self._by_score(by_conversation),
            since=since,
            until=values.get("until"),
            **{
                name: values.get(name, "")
                for name in ("agent", "kind", "fidelity", "model", "blocker", "level", "tier")
            },
        )

    def _by_score(self, by_conversation: bool) -> list[ScoreFilter]:
        name, label, below, verdict = (
            self.values.get(key, "") for key in ("score", "label", "below", "verdict")
        )
        if not (name or label or below or verdict):
            return []
        return [ScoreFilter(name, label, float(below) if below else None, verdict, by_conversation)]

    def query(self, **changes: Any) -> str:
        """Times carry their offset, so that a link means the same to a reader in another zone."""
        return urlencode(_pairs(self.values | changes))

    def menus(
        self, sources: list[Source], agents: list[str], models: list[str], scores: list[str]
    ) -> list[Menu]:
        hidden = _FROM_LINKS if scores else (*_FROM_LINKS, "score", "verdict")
        found: dict[str, Mapping[Any, str]] = {
            "source": {source.id: source.name for source in sources},
            "agent": {name: name for name in agents},
            **{name: {} for name in _FROM_LINKS},
            "score": {name: name for name in scores},
            "model": {name: name for name in models},
        }
        return [
            self._menu(name, str(field.label), found[name] if name in found else dict(field.choices))  # type: ignore[attr-defined]
            for name, field in self._form.fields.items()
            if field.label and (name in self.values or name not in hidden)
        ]

    def _menu(self, name: str, label: str, choices: Mapping[Any, Any]) -> Menu:
        cleared = dict.fromkeys(_TIMES if name == "within" else (name,))
        chosen = self.values.get(name, [])
        chosen = chosen if isinstance(chosen, list) else [chosen]
        overflows = name != "source" and len(choices) > MOST_NAMES
        listed = list(choices)[: MOST_NAMES if overflows else None]
        options = []
        for value in dict.fromkeys(listed + chosen):
            kept = set(chosen) if name == "flag" else set(chosen) & {value}
            query = self.query(**cleared | {name: sorted(kept ^ {value})})
            options.append(Option(str(choices.get(value, value)), query, value in chosen))
        active = not self.values.keys().isdisjoint(cleared)
        return Menu(
            name, label, options, active, self.query(**cleared), _pairs(self.values | cleared), overflows
        )


def _pairs(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (name, item.isoformat() if isinstance(item, datetime) else str(item))
        for name, value in values.items()
        if value
        for item in (value if isinstance(value, list) else [value])
    ]
