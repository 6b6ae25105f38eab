"""Runs the cases that `tests.conformance.cases` exported through `pirogue run`, and compares with Paddle's answers."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.conformance.exported import calls_of, cases_in, compare, model_of, without_offsets
from tests.conformance.refusals import Outcome, report


def outcome_of(case: Path, pirogue: str) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        calls = calls_of(case)
        command: list[str | Path] = [pirogue, "run", model_of(case), *calls, "-o", f"{scratch}/"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        if done.returncode:
            return Outcome("refused" if done.returncode == 1 else "failed", done.stderr)
        found = (np.load(f"{scratch}/{call}.npz") for call in range(len(calls)))
        return compare(case, ([outputs[name] for name in without_offsets(outputs)] for outputs in found))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.conformance.run_cases", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="cases, or folders of them")
    parser.add_argument("--pirogue", default="build/bin/pirogue")
    options = parser.parse_args()
    cases = cases_in(options.folders)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = pool.map(lambda case: outcome_of(case, options.pirogue), cases.values())
        return report("cases", zip(cases, outcomes, strict=True))


if __name__ == "__main__":
    sys.exit(main())
