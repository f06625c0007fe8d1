"""What each release stored still opens and verifies. `make_samples.py` made the samples."""

import json
import lzma
import sqlite3
import sys
from contextlib import closing

import pytest

from apps.evidence import offline
from apps.operations.backup import archive
from tests.releases.make_samples import MASTER_KEY, SAMPLES
from tests.support import outsider
from tests.support.installation import ROOT

PUBLIC_KEY = "1a23abd3c6068a197961b3653cfe3a970429123f03c3e431ab17ede31699e439"
# Runs several commands in one process, then saves a case file and sends a late span.
# The samples' last open day has ended by then.
UPGRADE = f"""
import datetime, gc, json, os, pathlib, sys, django, time_machine
gc.set_threshold(50_000)
sys.path.insert(0, {str(ROOT)!r})
os.environ["DJANGO_SETTINGS_MODULE"] = "niadra_console.settings"
time_machine.travel(datetime.datetime(2027, 1, 10, 12, tzinfo=datetime.UTC)).start()
django.setup()
from django.core.management import call_command
for command in json.loads(sys.argv[1]):
    call_command(*command)
from apps.audit.actors import operator
from apps.conversations.selectors import conversation_key
from apps.evidence.cases.export import export_case
from apps.spaces.models import Space
space = Space.objects.get(slug="acme-sandbox")
case = export_case(space, conversation_key(space, "disputed-0.1.0"), actor=operator())
pathlib.Path("case.zip").write_bytes(case.data)
from apps.reviews.inventory import take_inventory
first_day = space.project.created_at.date()
for inventory in map(take_inventory, (first_day, None)):
    assert {{gap.code for gap in inventory.gaps}} <= {{"last_use", "restored"}}, inventory.gaps
    assert {{entry.kind for entry in inventory.entries}} >= {{"person", "key"}}
    assert all(right.granted_by for one in inventory.entries if one.kind != "token" for right in one.rights)
    print("Last use of tokens known:", [one.last_use.known for one in inventory.entries if one.kind == "token"])
from apps.otel.intake import take_spans
from apps.otel.spans import Span
traced = space.turns.get(conversation_id=conversation_key(space, "traced-0.1.0"))
start, before = int(traced.started_at.timestamp() * 1e9) + 10**7, (traced.tool_calls, traced.model_calls)
tool = {{"gen_ai.operation.name": "execute_tool"}}
late = Span(traced.turn_id.removeprefix("otel-"), "9" * 16, f"{{1:016x}}", start, start, False, False, tool, [])
take_spans(traced.cohort.source, [late])
traced.refresh_from_db()
print("Calls before and after a late span:", before, (traced.tool_calls, traced.model_calls))
"""
# The samples have no personal token.
OLD_TOKEN = """
INSERT INTO access_personaltoken (id, fingerprint, label, created_at, expires_at, user_id, space_id)
SELECT person.id, '', '', person.created_at, '2028-01-01', person.id, space.id
FROM access_user person, spaces_space space ORDER BY person.created_at LIMIT 1
"""


def check_upgrade(installation, *first_commands, kept_turns):
    installation.env["NIADRA_MASTER_KEY"] = MASTER_KEY
    installation.command = (sys.executable, "-c", UPGRADE)
    commands = [*first_commands, ["verify"], ["seal"], ["retain"], ["verify"]]
    output = installation.run(json.dumps(commands)).stdout
    assert output.count("Everything verifies.") == output.count(f" {kept_turns} kept turns (") == 2

    assert "a late span: (1, 1) (2, 1)" in output

    case = (installation.folder / "case.zip").read_bytes()
    assert offline.verify_file(case, PUBLIC_KEY).failures == []
    assert outsider.proved_turns(case, PUBLIC_KEY) == ["disputed-0.1.0"]
    assert outsider.proved_messages(case) == ["Onde está meu pedido?", "Write to [erased]"]
    return output


@pytest.mark.parametrize(("release", "kept_turns"), [("0.1.0", 6), ("0.2.0", 12)])
def test_restored_backup_verifies(installation, release, kept_turns):
    check_upgrade(installation, ["restore", str(SAMPLES / f"{release}.backup")], kept_turns=kept_turns)


@pytest.mark.sqlite
def test_backup_made_after_installing_an_upgrade_has_the_earlier_schema(installation, settings):
    (data := installation.folder / "data").mkdir()
    (data / "console.sqlite3").write_bytes(lzma.decompress((SAMPLES / "0.2.0.sqlite3.xz").read_bytes()))
    installation.env["NIADRA_MASTER_KEY"] = settings.MASTER_KEY = MASTER_KEY
    installation.run("backup", "late.backup")

    def tables_in(path):
        header, *parts = archive.read(path)
        return header["migrations"], {label: columns for label, columns, _rows in parts}

    (migrations, tables), (released_migrations, released) = map(
        tables_in, (installation.folder / "late.backup", SAMPLES / "0.2.0.backup")
    )
    assert migrations == released_migrations
    assert {label: set(tables[label]) for label in released} == {
        label: set(released[label]) for label in released
    }
    assert installation.ask("SELECT action FROM audit_receipt ORDER BY at DESC LIMIT 1") == [("backup.made",)]


@pytest.mark.sqlite
def test_database_that_both_releases_wrote_verifies_in_place(installation):
    (data := installation.folder / "data").mkdir()
    (data / "console.sqlite3").write_bytes(lzma.decompress((SAMPLES / "0.2.0.sqlite3.xz").read_bytes()))
    with closing(sqlite3.connect(data / "console.sqlite3")) as database, database:
        database.execute(OLD_TOKEN)
    assert check_upgrade(installation, kept_turns=12).count("Last use of tokens known: [False]") == 2


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_case_file_verifies(release):
    findings = offline.verify_file((SAMPLES / f"{release}.case.zip").read_bytes(), PUBLIC_KEY)
    assert (findings.failures, findings.sealed["turns"], findings.unsealed["messages"]) == ([], 1, 2)
