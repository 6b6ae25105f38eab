"""Writes corpus cases as ONNX, and holds ONNX Runtime's answers on the files to Paddle's.

A listed case is refused, by Pirogue or by ONNX Runtime. A wrong answer or a file that ONNX's checker rejects fails.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tests.conformance.refusals import Outcome, report


def outcome(case: Path, check: dict[str, Any], options: argparse.Namespace) -> Outcome:
    facts = json.loads((case / "case.json").read_text())
    fetched = [word for name in facts.get("fetch", []) for word in ("--fetch", name)]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        command = [
            options.pirogue,
            "translate",
            check["program_of"](case),
            "-o",
            path,
            *fetched,
            *options.flags.split(),
        ]
        written = subprocess.run(command, capture_output=True, text=True, check=False)
        if written.returncode:
            return Outcome("refused" if written.returncode == 1 else "failed", written.stderr)
        try:
            onnx.checker.check_model(path, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return Outcome("failed", str(error))
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4
        settings.intra_op_num_threads = 1
        try:
            session = onnxruntime.InferenceSession(path, settings)
            calls = [session.run(None, dict(np.load(inputs))) for inputs in check["calls_of"](case, "in")]
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            return Outcome("refused", f"by ONNX Runtime: {error}")
    for outputs, expected in zip(calls, check["calls_of"](case, "out"), strict=True):
        found = {str(index): output for index, output in enumerate(outputs)}
        if why := check["first_difference"](found, np.load(expected), facts, options.relative):
            return Outcome("failed", why)
    return Outcome("passed")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.conformance.onnx_corpus", description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--pirogue", default="build/bin/pirogue")
    parser.add_argument("--with", dest="flags", default="", help="more flags for `pirogue translate`")
    parser.add_argument("--relative", type=float, help="compare floats by norm, for reduced precision")
    parser.add_argument("--refusals", default="corpus-in-onnxruntime", metavar="NAME", help="of the list to expect")
    options = parser.parse_args()
    check = runpy.run_path(str(options.corpus / "check"))
    cases = [case for case in check["find_cases"](options.cases) if not check["has_lod"](case)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = pool.map(lambda case: (f"{case.parent.name}/{case.name}", outcome(case, check, options)), cases)
        return report(options.refusals, outcomes)


if __name__ == "__main__":
    sys.exit(main())
