"""The console and its peer, each started on a database of its own, behind the same few questions."""

import os
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import httpx
import psutil

from tests.benchmark import workload
from tests.support.installation import Installation, free_port, wait_for

# The indexing job lets fewer rows than this wait for a minute.
LEFT_UNINDEXED = 1000


class Server:
    def close(self):
        self.installation.close()

    def ask_database(self, question):
        return self.installation.ask(question)[0][0]

    def stored_turns(self):
        return self.ask_database(f"SELECT count(*) FROM {self.turns_table}")

    def database_bytes(self):
        return self.ask_database("SELECT pg_database_size(current_database())")

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def memory_mib(self):
        return sum(process.memory_full_info().pss for process in self.processes()) / 2**20

    def finish_indexing(self):
        """Returns how long that took. The peer has no such work."""
        return 0

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())


class Console(Server):
    name, path, turns_table = "Niadra Console", "/v1/turns", "turns_turn"
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    encode = staticmethod(workload.as_records)

    def __init__(self, folder, server_url):
        self.installation = Installation(folder, server_url)
        self.process = self.installation.serve()
        self.key = self.installation.start_recording()
        # The last pack's etag, by the body of the context read that got it.
        self.etags = {}

    def turn_recall_on(self):
        self.installation.configure("policy", workload.RECALL_POLICY)
        source = f"/v1/sources/{self.installation.source_id}"
        self.installation.admin.patch(source, json={"purposes": ["support"]}).raise_for_status()

    def client(self):
        return self.installation.client(self.key)

    def finish_indexing(self):
        """Counts CPU time, since the job sleeps for up to two seconds before it notices the last turns."""
        # The project's other space has no turns, and its index can be ahead of this one's.
        through = (
            "SELECT coalesce(max(through), 0) FROM search_segment "
            "WHERE kind = '{}' AND space_id = (SELECT space_id FROM turns_turn LIMIT 1)"
        )
        waiting = [
            f"SELECT count(*) FROM turns_turn WHERE id > ({through.format('turns')})",
            "SELECT count(*) FROM conversations_message "
            f"WHERE number IS NULL OR number > ({through.format('messages')})",
        ]
        before = self.cpu_seconds()
        wait_for(lambda: max(map(self.ask_database, waiting)) < LEFT_UNINDEXED, seconds=600)
        return self.cpu_seconds() - before

    def list_turns(self, client):
        return client.post("/v1/turns/search", json={"tier": "any", "limit": 50})

    def open_turn(self, client, turn_id):
        return client.get(f"/v1/turns/{turn_id}")


class ConsoleThroughOtlp(Console):
    name, path = "Niadra Console, OTLP", "/v1/otel/v1/traces"
    headers = {"Content-Type": "application/x-protobuf"}
    encode = staticmethod(workload.as_spans)
    prompts = False

    def __init__(self, folder, server_url):
        super().__init__(folder, server_url)
        stored = {"source_id": self.installation.source_id, "content_mode": "stored", "prompts": self.prompts}
        self.installation.configure("recording", {"sources": [stored]})


class ConsoleWithPrompts(ConsoleThroughOtlp):
    name, prompts = "Niadra Console, with prompts", True
    # MLflow has one trace for a turn and its sub-turns, so sub-turns are not counted.
    turns_table = "turns_turn WHERE parent_turn_id = ''"


class ConsoleOnSqlite(Console):
    name = "Niadra Console, SQLite"

    def __init__(self, folder, _server_url):
        super().__init__(folder, None)

    def database_bytes(self):
        return self.ask_database("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")


class FilledConsole(Console):
    """Serves the installation that the environment names, with no jobs, and leaves it in place."""

    def __init__(self, folder, key):
        self.installation, self.key = Installation(folder), key
        self.installation.env |= {name: os.environ[name] for name in ("NIADRA_DATA_DIR", "DATABASE_URL")}
        self.process = self.installation.serve("--no-jobs")


class Mlflow(Server):
    name, path, turns_table = "MLflow", "/v1/traces", "trace_info"
    headers = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
    encode = staticmethod(workload.as_spans)

    def __init__(self, folder, server_url, executable):
        self.installation = installation = Installation(folder, server_url, command=(str(executable),))
        installation.env |= {
            "PATH": f"{Path(executable).parent}:{installation.env['PATH']}",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        port = free_port()
        store = installation.env["DATABASE_URL"].replace("postgresql://", "postgresql+psycopg2://")
        self.process = installation.start(
            "server",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--workers",
            "2",
            "--backend-store-uri",
            store,
        )
        self.url = f"http://127.0.0.1:{port}"
        wait_for(self._is_up, seconds=300)

    def _is_up(self):
        assert self.process.poll() is None, self.installation.log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health").is_success
        return False

    def client(self):
        return httpx.Client(base_url=self.url, timeout=300)

    def list_turns(self, client):
        locations = [{"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}]
        return client.post("/api/3.0/mlflow/traces/search", json={"locations": locations, "max_results": 50})

    def open_turn(self, client, turn_id):
        return client.get("/api/3.0/mlflow/traces/get", params={"trace_id": f"tr-{UUID(turn_id).hex}"})
