"""The requests of real instrumentations, with prompts kept, beside MLflow. The method is in docs/performance.md.

DATABASE_URL=postgresql://... python -m tests.benchmark.real_spans --mlflow PATH/TO/bin/mlflow
"""

import argparse
import os
import tempfile
from contextlib import ExitStack, closing

from tests.benchmark.intake import measure, report
from tests.benchmark.real_workload import PRODUCERS, make_requests
from tests.benchmark.servers import ConsoleWithPrompts, Mlflow


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", required=True, help="the mlflow program, in an environment of its own")
    parser.add_argument("--turns", type=int, default=2000, help="in each round")
    parser.add_argument("--captures", nargs="+", default=PRODUCERS, help="names in tests/otel/captures")
    options = parser.parse_args()
    with ExitStack() as stack:
        servers = []
        for kind, *arguments in [(ConsoleWithPrompts,), (Mlflow, options.mlflow)]:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            servers.append(stack.enter_context(closing(kind(folder, os.environ["DATABASE_URL"], *arguments))))

        def workload(count, seed):
            requests = make_requests(options.captures, count or 200, seed)
            return lambda _server: requests

        report(servers, measure(servers, options.turns, workload))


if __name__ == "__main__":
    main()
