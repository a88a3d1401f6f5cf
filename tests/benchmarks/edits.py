"""What planning a patch costs, with its diff, in files whose lines are much alike."""

import sys
import tempfile
import time
from pathlib import Path

from bench import table
from treadle.sandbox.boundary import Boundary
from treadle.tools.edits import patch_format, plans

SIZES = 5_000, 50_000, 500_000
ROUNDS = 3
MAX_GROWTH = 20  # for ten times the lines


def cpu_ms(folder, count, places):
    rows = [f"{number * 7919 % 200}\n" for number in range(count)]
    for place in range(places):
        rows[(2 * place + 1) * count // (2 * places)] = "old\n"
    Path(folder, "column.csv").write_text("".join(rows))
    hunks = "@@\n-old\n+new\n" * places
    edits = patch_format.parse(
        f"*** Begin Patch\n*** Update File: column.csv\n{hunks}*** End Patch"
    )
    start = time.process_time()
    plan = plans.plan(edits, folder, Boundary(rules={folder: "write"}, network=False))
    elapsed = (time.process_time() - start) * 1e3
    assert plan.changes[0].diff.count("+new\n") == places
    return elapsed


def main():
    table(("lines in the file", *SIZES))
    with tempfile.TemporaryDirectory() as folder:
        for places in (1, 100):
            costs = [min(cpu_ms(folder, size, places) for _ in range(ROUNDS)) for size in SIZES]
            table((f"lines changed: {places}, CPU ms", *costs))
            if any(costs[n + 1] > MAX_GROWTH * costs[n] for n in range(len(costs) - 1)):
                sys.exit("the cost grows faster than the file")


main()
