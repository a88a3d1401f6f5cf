"""Takes each safeguard out of a copy of the core, and fails unless a test notices every time."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

TESTS = Path(__file__).parent
CHECKOUT = TESTS.parent.parent
TESTS_FAILED = 1  # pytest's other exit codes mean that the tests did not get to run


def main():
    parser = argparse.ArgumentParser(prog="tests/mutate", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the safeguards whose names contain any")
    words = parser.parse_args().words or [""]
    safeguards = tomllib.loads((TESTS / "safeguards.toml").read_text())
    chosen = {name: each for name, each in safeguards.items() if any(w in name for w in words)}
    if not chosen:
        parser.error("no safeguard has such a name")
    with tempfile.TemporaryDirectory() as folder:
        core = Path(folder, "treadle_core")
        shutil.copytree(CHECKOUT / "nurseries/treadle_core", core)
        if run_tests(core, *{each["noticed_by"] for each in chosen.values()}):
            return "the tests fail even with every safeguard in place"
        noticed = 0
        for name, safeguard in chosen.items():
            verdict = try_without(core, **safeguard)
            noticed += verdict == "noticed"
            print(f"{verdict:<16} {safeguard['noticed_by']:<32} {name}", flush=True)
    print(f"{noticed} of {len(chosen)} noticed")
    return noticed < len(chosen)


def try_without(core, file, text, without, noticed_by):
    path = core / file
    source = path.read_text()
    if source.count(text) != 1:
        return "DOES NOT APPLY"
    path.write_text(source.replace(text, without))
    try:
        return {0: "SURVIVED", TESTS_FAILED: "noticed"}.get(run_tests(core, noticed_by), "BROKEN")
    finally:
        path.write_text(source)


def run_tests(core, *names):
    command = [sys.executable, "-B", "-m", "pytest", "-x", "--tb=no", "-p", "no:cacheprovider"]
    return subprocess.run(
        [*command, *(TESTS / name for name in names)],
        cwd=CHECKOUT,
        env=os.environ | {"PYTHONPATH": str(core.parent)},
        capture_output=True,
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
