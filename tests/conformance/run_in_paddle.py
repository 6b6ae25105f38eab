"""Converts models with Pirogue, runs the result in Paddle itself, and compares with known answers.

Run it with a Python that has Paddle. Under Paddle 2 it converts to .pdmodel, and under Paddle 3 to .json; it takes
the cases that are in the other format. A case is a folder with a model, its calls 0.in.npz, 1.in.npz, ..., their
answers 0.out.npz, ... keyed by position, and a case.json that may state rtol and atol.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import inference

from tests.conformance.exported import calls_of, cases_in, compare, model_of, without_offsets
from tests.conformance.refusals import Outcome, report

IS_PADDLE_3 = not paddle.__version__.startswith("2.")
SUFFIX = ".json" if IS_PADDLE_3 else ".pdmodel"
SECONDS_A_CASE = 120


def suits_predictor(case: Path) -> bool:
    """Paddle 3 has no LoD inputs, and both predictors turn an int16 input into int32."""
    has_lod = any(key.endswith(".lod0") for path in case.glob("0.*.npz") for key in np.load(path))
    return not has_lod and all(array.dtype != np.int16 for array in np.load(case / "0.in.npz").values())


def predictor_for(model: Path) -> "inference.Predictor":
    config = inference.Config(str(model), str(model.with_suffix(".pdiparams")))
    config.disable_gpu()
    config.disable_onednn() if IS_PADDLE_3 else config.disable_mkldnn()
    config.disable_glog_info()
    return inference.create_predictor(config)


def run_calls(case: Path, model: Path) -> Iterator[list[NDArray[Any]]]:
    predictor = predictor_for(model)
    for inputs in map(np.load, calls_of(case)):
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(inputs[name])
        predictor.run()
        yield [
            predictor.get_output_handle(name).copy_to_cpu() for name in without_offsets(predictor.get_output_names())
        ]


def report_calls(case: Path, model: Path, pipe: Connection) -> None:
    log = os.open(model.with_suffix(".log"), os.O_WRONLY | os.O_CREAT)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    try:
        pipe.send(compare(case, run_calls(case, model)))
    except Exception as error:  # Paddle raises many kinds.
        pipe.send(Outcome("refused", "by Paddle: " + str(error).split("Error Message Summary:")[-1].strip("-\n ")))


def outcome_of(case: Path, pirogue: str) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / f"model{SUFFIX}"
        done = subprocess.run(
            [pirogue, "translate", model_of(case), "-o", model], capture_output=True, text=True, check=False
        )
        if done.returncode:
            return Outcome("refused" if done.returncode == 1 else "failed", done.stderr)
        # In a process of its own, since Paddle may abort or hang.
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(target=report_calls, args=(case, model, sender))
        process.start()
        process.join(SECONDS_A_CASE)
        process.kill()
        outcome: Outcome = receiver.recv() if receiver.poll() else Outcome("refused", "Paddle crashed or hung")
        return outcome


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.conformance.run_in_paddle", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="cases, or folders of them")
    parser.add_argument("--pirogue", default="build/bin/pirogue")
    parser.add_argument("--refusals", default=f"cases-as-{SUFFIX[1:]}", metavar="NAME", help="of the list to expect")
    options = parser.parse_args()
    cases = {
        name: case
        for name, case in cases_in(options.folders).items()
        if (model_of(case).suffix == ".json") != IS_PADDLE_3 and suits_predictor(case)
    }
    if not cases:
        parser.error(f"there is no case to convert to {SUFFIX}")
    return report(options.refusals, ((name, outcome_of(case, options.pirogue)) for name, case in cases.items()))


if __name__ == "__main__":
    sys.exit(main())
