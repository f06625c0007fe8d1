"""Each reason that a turn cannot be replayed, in plain words, with how to avoid it next time."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from apps.turns.storage.cohorts import Blocker


@dataclass(frozen=True)
class Explanation:
    label: str
    cause: str
    remedy: str
    # False when there is nothing for the integrator to mend.
    is_fault: bool = True


def explain(blocker: Blocker) -> Explanation:
    facts = {"value": blocker.value}
    if blocker.reason == "content_mode":
        return Explanation(
            _("digests only"),
            _("Only digests of its values were recorded, so there is nothing to play back."),
            _("Let its source record full values or pointers, then restart the agent."),
        )
    if blocker.reason == "fidelity":
        return Explanation(
            _("%(value)s fidelity") % facts,
            _("It is a %(value)s record, pieced together from traces. Only a gold one can be replayed.")
            % facts,
            _("Record the agent with the Niadra SDK."),
        )
    if blocker.reason == "completeness":
        return Explanation(
            _("not complete"),
            _("The record is marked “%(value)s”: some of what happened may be missing from it.") % facts,
            _(
                "Look for warnings in the agent's log. The usual causes are a full SDK queue, a turn over the "
                "size limit, a refused mode, or pointer mode with no store."
            ),
        )
    if blocker.reason == "sub_turn":
        return Explanation(
            _("in outer turn"),
            _("A sub-turn is replayed as part of the turn around it, and needs no pins of its own."),
            _("Make the scenario from that turn."),
            is_fault=False,
        )
    return Explanation(
        _("no %(value)s pin") % facts,
        _("It does not say which “%(value)s” it ran with, and this space requires that pin.") % facts,
        _("Open the turn with build=Niadra.build(%(value)s=...), or stop requiring the pin under Recording.")
        % facts,
    )
