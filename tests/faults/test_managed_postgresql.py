"""PostgreSQL as a database team hands it out: behind a pooler, and with limits on the role."""

import psycopg
import pytest

from tests.support.installation import wait_for
from tests.support.pooler import start_pooler
from tests.support.records import turn

pytestmark = pytest.mark.postgresql

WAITING_FOR_LONG = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'advisory' AND now() - query_start > '1.5 s'
"""


def test_everything_works_through_a_pooler_in_transaction_mode(installation):
    direct, pooled = installation.env["DATABASE_URL"], start_pooler(installation)
    installation.env["DATABASE_URL"] = pooled
    installation.serve("--workers", "1")
    agent = installation.client(installation.start_recording())
    turns = [turn(conversation_id="kept", flags=["error"]) for _ in range(50)]
    assert agent.post("/v1/turns", json={"turns": turns}).json()["accepted"] == 50

    asked = {"conversation_id": "kept"}
    case = installation.admin.post("/v1/case-files", json=asked)
    assert case.status_code == 200, case.text
    wait_for(lambda: len(installation.ask("SELECT name FROM core_jobrun")) >= 5)
    assert "50 kept turns" in installation.run("verify").stdout
    installation.run("backup", "console.backup")

    with psycopg.connect(direct) as new_session:
        assert new_session.execute("SHOW jit").fetchone() == ("off",)
    assert '"ERROR"' not in installation.log.read_text()


def test_pooler_in_statement_mode_is_refused_with_the_fix(installation):
    refused = installation.run("verify", check=False, DATABASE_URL=start_pooler(installation, "statement"))
    assert refused.returncode == 2
    assert "transaction or session mode" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_two_processes_wait_for_a_migration_that_outlasts_the_roles_timeouts(installation):
    direct = installation.env["DATABASE_URL"]
    with psycopg.connect(direct) as migrating:
        for timeout in ("statement_timeout", "lock_timeout"):
            migrating.execute(
                f"ALTER ROLE SESSION_USER IN DATABASE {installation.database} SET {timeout} = '1s'"
            )
        migrating.commit()
        migrating.execute("SELECT pg_advisory_xact_lock(hashtext('niadra-console migrate'))")
        starting = [installation.start("seal")]
        installation.env["DATABASE_URL"] = start_pooler(installation)
        starting.append(installation.start("seal"))

        def both_wait():
            assert all(process.poll() is None for process in starting), installation.log.read_text()
            return installation.ask(WAITING_FOR_LONG) == [(2,)]

        wait_for(both_wait)

    assert [process.wait(300) for process in starting] == [0, 0], installation.log.read_text()
    assert installation.ask("SELECT app, name FROM django_migrations GROUP BY 1, 2 HAVING count(*) > 1") == []
    assert installation.ask("SHOW statement_timeout") == [("1s",)]
