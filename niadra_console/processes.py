"""The web and jobs processes, and the supervisor that keeps them running."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

from celery.beat import EmbeddedService, Scheduler
from celery.exceptions import SecurityWarning
from celery.signals import setup_logging, task_prerun, worker_ready
from django.core.cache import close_caches
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, connections, reset_queries
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from apps.core.db.deadlines import set_query_deadline
from apps.operations.spool.draining import drainer
from apps.operations.web.balance import Balance
from apps.operations.web.front import Front
from apps.operations.web.log import ServerLogger
from apps.operations.web.worker import Worker
from niadra_console.celery import app
from niadra_console.wsgi import application

logger = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 10
# There are more threads than slow jobs, so that an erasure never waits for a free thread.
JOB_THREADS = 8
JOB_QUERY_SECONDS = 15 * 60


class WebServer(BaseApplication):
    def __init__(self, listener: socket.socket, workers: int) -> None:
        self.balance = Balance(workers)
        self.options = {
            "bind": f"fd://{os.dup(listener.fileno())}",
            "workers": workers,
            "worker_class": Worker,
            "pre_fork": Worker.give_slot,
            "asgi_lifespan": "off",
            # The C parser drops the connection when a large request arrives right behind the last answer.
            "http_parser": "python",
            # The SDK reuses a connection for up to 120 seconds, and must be the one to close it.
            "keepalive": 130,
            "graceful_timeout": SHUTDOWN_SECONDS - 2,
            "logger_class": ServerLogger,
            "loglevel": "warning",
            "control_socket_disable": True,
            "post_worker_init": lambda _worker: drainer.resume(),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return Front(application)


class _Scheduler(Scheduler):
    def adjust(self, n: float, drift: float = 0) -> float:
        """Celery's own wakes 10 ms before each job is due, and keeps a core busy until it is."""
        return n


def run_jobs() -> None:
    """Runs a Celery worker with its scheduler in a thread, which also works with the in-memory broker."""

    def start_schedule(**_: Any) -> None:
        # Beat waits a whole interval first, and a restart should catch up at once.
        for task in app.conf.beat_schedule:
            app.send_task(task)
        EmbeddedService(app, thread=True, scheduler_cls=_Scheduler).start()

    def keep_django_logging(**_: Any) -> None:
        """Celery leaves logging alone when this signal has a receiver."""

    def prepare_connection(**_: Any) -> None:
        set_query_deadline(JOB_QUERY_SECONDS)
        close_old_connections()

    task_prerun.connect(prepare_connection)
    # Celery warns about running as root and suggests an option of the `celery` command, which we do not use.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    setup_logging.connect(keep_django_logging)
    worker_ready.connect(start_schedule)
    app.Worker(
        pool="threads", concurrency=JOB_THREADS, quiet=True, without_mingle=True, without_gossip=True
    ).start()


def warm_up() -> None:
    get_resolver().url_patterns  # noqa: B018 - imports every view once, for the children to share
    connections.close_all()
    # Django finds a thread's connection through a store that also serves async code, which never queries here. A
    # plain one is several times quicker, and a request looks there dozens of times.
    connections._connections = threading.local()  # type: ignore[attr-defined]
    # Every request would call these for nothing: no query is logged, and the cache has no connection of its own.
    request_started.disconnect(reset_queries)
    request_finished.disconnect(close_caches)
    gc.freeze()
    # A batch creates tens of thousands of objects and no cycles, so frequent garbage collection only wastes
    # time.
    gc.set_threshold(50_000)


def supervise(web: Callable[[], None], jobs: Callable[[], None] | None) -> int:
    """Runs until the web server ends or a signal arrives, and returns the exit status."""
    warm_up()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())

    web_process = _fork(web)
    jobs_process = _fork(jobs) if jobs else None
    while not stopping.wait(1) and web_process.is_alive():
        if jobs and jobs_process and not jobs_process.is_alive():
            logger.error("The jobs process ended with status %s; starting it again.", jobs_process.exitcode)
            jobs_process = _fork(jobs)

    children = [process for process in (web_process, jobs_process) if process]
    for process in children:
        process.terminate()
    for process in children:
        process.join(SHUTDOWN_SECONDS)
        process.kill()
    return 0 if stopping.is_set() else 1


def _fork(target: Callable[[], None]) -> BaseProcess:
    parent = os.getpid()

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SHUTDOWN_SECONDS)
        os._exit(1)

    def child() -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=leave_with_parent, daemon=True).start()
        target()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process
