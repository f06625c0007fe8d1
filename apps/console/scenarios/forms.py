from collections.abc import Callable, Sequence
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from apps.console import number_fields
from apps.console.forms import Form, LinesField
from apps.console.posting.edits import EditForm
from apps.replay.assertions import Assertion, Kind, check_arguments
from apps.replay.models import Scenario
from apps.replay.scenarios import LONGEST_NAME
from apps.replay.suggestions import free_id
from apps.turns.models import Turn


class NewScenarioForm(Form):
    name = forms.CharField(
        label=_("Name"),
        max_length=LONGEST_NAME,
        help_text=_("It outlives the turns, so leave the customer's details out."),
    )
    description = forms.CharField(
        label=_("What went wrong?"),
        required=False,
        max_length=2000,
        widget=forms.Textarea({"rows": 3}),
        help_text=_(
            "Optional. Words such as “out of stock”, “price”, “promised”, “twice” or “human” add assertions. "
            "The text is not stored."
        ),
    )
    turn_ids = forms.MultipleChoiceField(error_messages={"required": _("Choose at least one turn.")})

    def __init__(self, *posted: Any, turns: Sequence[Turn], **options: Any) -> None:
        super().__init__(*posted, **options)
        self.fields["turn_ids"].choices = [(turn.turn_id, turn.turn_id) for turn in turns]  # type: ignore[attr-defined]


class RenameForm(EditForm):
    name = forms.CharField(label=_("Name"), max_length=LONGEST_NAME)


class StatusForm(Form):
    status = forms.ChoiceField(choices=Scenario.Status)


class VersionForm(Form):
    version = forms.IntegerField(widget=forms.HiddenInput)


def _lines(label: Any, *, required: bool = False) -> forms.Field:
    widget = forms.Textarea({"rows": 3})
    return LinesField(label=label, required=required, help_text=_("One on each line."), widget=widget)


def _tool() -> forms.Field:
    return forms.CharField(label=_("Tool"), max_length=256, help_text=_("Its name, as the turn records it."))


def _limit(label: Any) -> forms.Field:
    return number_fields.IntegerField(label=label, min_value=0, required=False)


def _language() -> dict[str, forms.Field]:
    choices = [
        ("", _("Choose one")),
        ("en", _("English")),
        ("pt", _("Portuguese")),
        ("es", _("Spanish")),
    ]
    help_text = _(
        "The language that the agent answers in. The runner looks for phrases of that language alone."
    )
    return {"lang": forms.ChoiceField(label=_("Language"), choices=choices, help_text=help_text)}


# By kind, a field for each argument, under the argument's name.
ARGUMENT_FIELDS: dict[Kind, Callable[[], dict[str, forms.Field]]] = {
    "tool_called": lambda: {
        "tool": _tool(),
        "min": number_fields.IntegerField(label=_("Fewest calls"), min_value=1, required=False),
    },
    "tool_not_called": lambda: {"tool": _tool()},
    "lexicon": lambda: {"must_include": _lines(_("Must say")), "must_not_include": _lines(_("Must not say"))},
    "no_denial_with_results": _language,
    "no_promise_without_action": _language,
    "handoff_when": lambda: {
        "expected": forms.BooleanField(label=_("A handoff is expected"), required=False, initial=True)
    },
    "effect_once": lambda: {
        "key": forms.CharField(
            label=_("Effect key"),
            max_length=512,
            required=False,
            help_text=_("Optional. With a key, that effect must happen exactly once."),
        )
    },
    "budget": lambda: {
        "max_tool_calls": _limit(_("Most tool calls")),
        "max_model_calls": _limit(_("Most model calls")),
        "max_tokens": _limit(_("Most tokens")),
        "max_cost_usd": number_fields.FloatField(
            label=_("Highest cost, in US dollars"), min_value=0, required=False
        ),
        "max_latency_ms": _limit(_("Longest time, in milliseconds")),
    },
    "expected_in_topk": lambda: {
        "ref": forms.CharField(label=_("Object"), max_length=810, help_text=_("As type:namespace:id.")),
        "k": number_fields.IntegerField(label=_("Lowest position"), min_value=1),
        "list_id": forms.CharField(label=_("List"), max_length=512, required=False),
    },
    "tools_offered_match": lambda: {"tools": _lines(_("Tools"), required=True)},
}


def argument_fields(kind: Kind) -> dict[str, forms.Field]:
    return ARGUMENT_FIELDS.get(kind, dict)()


class AssertionForm(VersionForm):
    turn_id = forms.ChoiceField(label=_("Applies to"), required=False)

    def __init__(
        self, *posted: Any, scenario: Scenario, kind: Kind, editing: Assertion | None, shown: Assertion | None
    ) -> None:
        """The fields start with the values of `shown`: the assertion being edited, or a new one that is offered."""
        super().__init__(*posted)
        self.initial = {**shown.args, "turn_id": shown.turn_id} if shown else {}
        self.initial["version"] = scenario.version
        self.scenario, self.kind, self.editing = scenario, kind, editing
        self.arguments = argument_fields(kind)
        self.fields["turn_id"].choices = [  # type: ignore[attr-defined]
            ("", _("Every turn")),
            *(
                (step.turn_id, _("Turn %(number)d") % {"number": step.position})
                for step in scenario.steps.all()
            ),
        ]
        self.fields = self.arguments | self.fields

    def assertions(self) -> list[Assertion]:
        """The scenario's, with this one added or replaced. Arguments that have no field are kept."""
        current, editing = self.scenario.assertions, self.editing
        args = {
            name: value
            for name, value in (editing.args if editing else {}).items()
            if name not in self.arguments
        }
        args |= {
            name: value for name in self.arguments if (value := self.cleaned_data[name]) not in (None, "", [])
        }
        check_arguments(self.kind, args)
        turn_id = self.cleaned_data["turn_id"] or None
        if editing:
            unchanged = (args, turn_id) == (editing.args, editing.turn_id)
            edited = Assertion(
                editing.id, self.kind, args, turn_id, suggested=editing.suggested and unchanged
            )
            return [edited if one is editing else one for one in current]
        wanted = self.kind + (f".{args['tool']}" if "tool" in args else "")
        return [*current, Assertion(free_id(wanted, {one.id for one in current}), self.kind, args, turn_id)]
