"""What the long job costs on each strict mock, beside perfect caching: bill [MOCK...]

A bill is for the job's input, in tokens at the plain price. It fails if any is over the target.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from bench import SCRATCH, TREADLE, table
from harness.model import Model
from harness.server import Server, overrides
from strict import SERVICES
from strict.job import Job

TARGET = 1.15


class AnyShape:
    """The tests check messages against the protocol's schema."""

    def problem(self, message, answers=None):
        return None


def run_job(kind):
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=SCRATCH)))
        home, workspace = scratch / "home", scratch / "work"
        home.mkdir()
        workspace.mkdir()
        (home / "config.toml").write_text('log_level = "error"\n')
        unused = stack.enter_context(contextlib.closing(Model()))

        def launch(config):
            server = Server("stdio://", overrides(unused, config), (), home, workspace, AnyShape())
            stack.callback(server.kill)
            return server

        job = Job(launch, scratch, workspace)
        service = stack.enter_context(kind(job.answer))
        job.run(service, stack.enter_context(SERVICES[SERVICES.index(kind) - 1](job.answer)))
        return service


def main():
    kinds = {kind.__name__: kind for kind in SERVICES}
    if unknown := set(sys.argv[1:]) - kinds.keys():
        sys.exit(f"There is no mock {min(unknown)}. The mocks are: {', '.join(kinds)}.")
    SCRATCH.mkdir(parents=True, exist_ok=True)
    os.environ["SERVER"] = TREADLE
    table(("Mock", "Requests", "No cache", "Perfect cache", "Bill", "Times perfect"))
    over = []
    for name in sys.argv[1:] or kinds:
        service = run_job(kinds[name])
        bills = service.uncached_bill, service.perfect_bill, service.bill
        ratio = service.bill / service.perfect_bill
        table((name, len(service.bodies), *(f"{bill:,.0f}" for bill in bills), f"{ratio:.3f}"))
        if ratio > TARGET:
            over.append(name)
    if over:
        sys.exit(f"More than {TARGET} times the cost of perfect caching: {', '.join(over)}")


main()
