"""Exports Pirogue's own test cases with the answers of the Paddle that is installed."""

import argparse
import fnmatch
import multiprocessing
import os
import shutil
import sys
from pathlib import Path

from . import arithmetic, flow, indexing, layers, linalg, networks, random, reductions, shapes, signals, vision
from .case import PADDLE, Case, export

TABLES = (arithmetic, reductions, linalg, shapes, indexing, layers, signals, random, vision, flow, networks)
SECONDS_A_CASE = 600


def export_quietly(case: Case, folder: Path, log: Path) -> None:
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    export(case, folder)


def try_export(case: Case, folder: Path) -> bool:
    """Leaves either the case, or Paddle's messages in a log beside its place."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    log = folder.with_suffix(".log")
    process = multiprocessing.get_context("fork").Process(target=export_quietly, args=(case, folder, log))
    process.start()
    process.join(SECONDS_A_CASE)
    process.kill()
    if process.exitcode == 0:
        log.unlink()
    else:
        shutil.rmtree(folder)
        print(f"{folder.name}: Paddle failed; see {log}", flush=True)
    return process.exitcode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.conformance.cases", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the names to export, such as 'flow-*'")
    options = parser.parse_args()
    cases = {
        f"{table.__name__.rpartition('.')[2]}-{name}": case
        for table in TABLES
        for name, case in table.CASES.items()
        if PADDLE in case.paddles
    }
    names = [name for name in cases if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)]
    if not names:
        parser.error("no case has such a name")
    exported = sum(try_export(cases[name], options.folder / name) for name in names)
    print(f"{exported} of {len(names)} cases exported")
    return int(exported < len(names))


if __name__ == "__main__":
    sys.exit(main())
