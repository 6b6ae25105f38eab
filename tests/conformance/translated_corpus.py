"""Translates corpus cases into another format, and holds Pirogue's answers on the files to Paddle's."""

import argparse
import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.conformance.refusals import Outcome, report


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.conformance.translated_corpus", description=__doc__)
    parser.add_argument("format", choices=["json", "pdmodel", "onnx"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--pirogue", default="build/bin/pirogue")
    options = parser.parse_args()
    corpus = runpy.run_path(str(options.corpus / "check"))
    settings = argparse.Namespace(
        pirogue=options.pirogue, via=[options.format], flags="", compiled=False, relative=None, timeout=120
    )

    def outcome_of(case: Path) -> tuple[str, Outcome]:
        name = f"{case.parent.name}/{case.name}"
        try:
            problem = corpus["check"](case, settings)
        except corpus["Refused"] as error:
            return name, Outcome("refused", str(error).removeprefix("exit 1: "))
        except (RuntimeError, OSError, ValueError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        return name, Outcome("failed", problem) if problem else Outcome("passed")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return report(f"corpus-as-{options.format}", pool.map(outcome_of, corpus["find_cases"](options.cases)))


if __name__ == "__main__":
    sys.exit(main())
