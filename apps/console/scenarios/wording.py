"""Assertions, changes and a runner's error codes, in plain words."""

from typing import Any

from django.utils.translation import gettext_lazy as _

from apps.replay.assertions import Assertion, Kind

KIND_NAMES: dict[Kind, Any] = {
    "tool_called": _("Calls a tool"),
    "tool_not_called": _("Does not call a tool"),
    "lexicon": _("Says or avoids phrases"),
    "no_denial_with_results": _("Does not deny what a tool found"),
    "no_promise_without_action": _("Does not promise without acting"),
    "handoff_when": _("Hands off as expected"),
    "effect_once": _("Causes each effect once"),
    "budget": _("Stays within a budget"),
    "hard_respected": _("Respects hard constraints"),
    "claims_traced": _("Has evidence for each claim"),
    "claims_match_state": _("Makes claims that match the data"),
    "expected_in_topk": _("Shows an item near the top"),
    "tools_offered_match": _("Is offered these tools"),
}
KIND_HELP: dict[Kind, Any] = {
    "tool_called": _("The agent calls this tool, and the call succeeds."),
    "tool_not_called": _("The agent never calls this tool."),
    "lexicon": _("The answer has every phrase of one list and none of the other, in any case."),
    "no_denial_with_results": _(
        "The agent does not say “out of stock” or the like when a tool returned items."
    ),
    "no_promise_without_action": _("When the agent says it will do something, it also acts or hands off."),
    "handoff_when": _("The agent hands the conversation over, or does not."),
    "effect_once": _("Nothing, such as a charge or a booking, is done twice."),
    "budget": _("The turn stays within every limit that you set."),
    "hard_respected": _("No tool result breaks a hard constraint. It is checked only for bound tools."),
    "claims_traced": _("Each price, date or amount points to its evidence. It needs a claim contract."),
    "claims_match_state": _(
        "Each price, date or amount agrees with its evidence. It needs a claim contract."
    ),
    "expected_in_topk": _("An object is among the first positions of a list that the agent presents."),
    "tools_offered_match": _(
        "The model is offered exactly these tools. The Python runner does not check it."
    ),
}
CHANGE_NAMES = {
    "prompt": _("Prompt"),
    "model": _("Model"),
    "code": _("Code"),
    "data": _("Corpus"),
    "compiler": _("Compiler"),
    "config": _("Settings"),
}
ERROR_ADVICE = {
    "not_replayable": _("This turn cannot be replayed. The scenario's page says why."),
    "pin_mismatch": _("The build does not have the recorded pins. Pass --vary for a pin changed on purpose."),
}


def title_of(assertion: Assertion) -> str:
    if assertion.kind == "tool_called":
        return _("Calls %(tool)s") % assertion.args
    if assertion.kind == "tool_not_called":
        return _("Does not call %(tool)s") % assertion.args
    if assertion.kind == "handoff_when":
        return str(_("Hands off") if assertion.args.get("expected", True) else _("Does not hand off"))
    return str(KIND_NAMES[assertion.kind])
