import ast
import re
from pathlib import Path

from apps.audit.words import ACTIONS
from apps.console.people import wording as people_words

APPS = Path(__file__).parents[2] / "apps"
WRITERS = re.compile(r"_?write_(request_|package_)?receipt|record_read|_record")
KNOWN = {action for words in ACTIONS.values() for action in words}


def actions_in_the_code():
    for file in APPS.rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            match call:
                case ast.Call(ast.Name("write_target_receipt"), [_, _, ast.Constant(str(action))]):
                    yield action
                case ast.Call(ast.Name(name), [_, ast.Constant(str(action)), *_]):
                    if name in ("record_change", "record_roles"):
                        yield f"person.{action}"
                    elif WRITERS.fullmatch(name):
                        yield action


def test_every_action_in_the_code_has_plain_words():
    found = set(actions_in_the_code())
    assert {"backup.made", "turn.read", "person.invited", "legal_hold.created"} <= found
    assert found - KNOWN == set()


def test_every_change_in_a_persons_history_has_them_too():
    assert {f"person.{kind}" for kind in people_words.CHANGE_NAMES} - KNOWN == set()
