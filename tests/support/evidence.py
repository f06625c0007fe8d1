from apps.audit.actors import system
from apps.conversations.selectors import conversation_key
from apps.core.crypto.signing import public_key
from apps.evidence import offline
from apps.evidence.cases.export import export_case
from apps.evidence.verification.days import days_of, verify_day


def breaks_in(chain_id):
    """Every break of every day, as its reason and where it is."""
    reports = [verify_day(chain_id, day) for day in days_of(chain_id)]
    return {(found.reason, found.place) for report in reports for found in report.breaks}


def case_file(world, conversation_id="conversation-1"):
    key = conversation_key(world.space, conversation_id)
    return export_case(world.space, key, actor=system("test")).data


def failures_of(data):
    return offline.verify_file(data, public_key()).failures
