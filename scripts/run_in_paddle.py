"""Converts models with Pirogue, runs the result in Paddle itself, and compares with known answers.

Run it with a Python that has Paddle. Under Paddle 2 it converts to .pdmodel, and under Paddle 3 to .json; it takes
the cases that are in the other format. A case is a folder with a model, its calls 0.in.npz, 1.in.npz, ..., their
answers 0.out.npz, ... keyed by position, and a case.json that may state rtol and atol.
"""

import argparse
import collections
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import paddle
from paddle import inference

IS_PADDLE_3 = not paddle.__version__.startswith("2.")
SUFFIX = ".json" if IS_PADDLE_3 else ".pdmodel"
SECONDS_A_CASE = 120

Outcome = tuple[str, str]


def model_of(case: Path) -> Path:
    return next((case / name for name in ("model.pdmodel", "model.json") if (case / name).exists()), case)


def has_lod(case: Path) -> bool:
    return any(key.endswith(".lod0") for path in case.glob("0.*.npz") for key in np.load(path))


def predictor_for(model: Path) -> "inference.Predictor":
    config = inference.Config(str(model), str(model.with_suffix(".pdiparams")))
    config.disable_gpu()
    config.disable_onednn() if IS_PADDLE_3 else config.disable_mkldnn()
    config.disable_glog_info()
    return inference.create_predictor(config)


def run_calls(case: Path, model: Path) -> Outcome:
    facts = json.loads((case / "case.json").read_text())
    predictor = predictor_for(model)
    for call in range(len(list(case.glob("*.in.npz")))):
        inputs, answers = np.load(case / f"{call}.in.npz"), np.load(case / f"{call}.out.npz")
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(inputs[name])
        predictor.run()
        outputs = [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
        if len(outputs) != len(answers):
            return "wrong", f"{len(outputs)} outputs, not {len(answers)}"
        for place, found in enumerate(outputs):
            expected = answers[str(place)]
            if (found.dtype, found.shape) != (expected.dtype, expected.shape):
                return (
                    "wrong",
                    f"call {call}, output {place}: {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}",
                )
            rtol, atol = (facts.get("rtol", 1e-4), facts.get("atol", 1e-5)) if found.dtype.kind == "f" else (0, 0)
            if not np.allclose(found, expected, rtol, atol, equal_nan=True):
                return "wrong", f"call {call}, output {place}: other values"
    return "right", ""


def report_calls(case: Path, model: Path, pipe: Connection) -> None:
    log = os.open(model.with_suffix(".log"), os.O_WRONLY | os.O_CREAT)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    try:
        pipe.send(run_calls(case, model))
    except Exception as error:  # Paddle raises many kinds.
        pipe.send(("failed", " ".join(str(error).split("Error Message Summary:")[-1].split())[-400:]))


def outcome_of(case: Path, pirogue: str) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / f"model{SUFFIX}"
        done = subprocess.run(
            [pirogue, "translate", model_of(case), "-o", model], capture_output=True, text=True, check=False
        )
        if done.returncode:
            return "refused", done.stderr.replace(scratch, "").strip()
        # In a process of its own, since Paddle may abort or hang.
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(target=report_calls, args=(case, model, sender))
        process.start()
        process.join(SECONDS_A_CASE)
        process.kill()
        outcome: Outcome = receiver.recv() if receiver.poll() else ("failed", "Paddle crashed or hung")
        return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, help="cases, or folders of them")
    parser.add_argument("--pirogue", default="build/bin/pirogue")
    parser.add_argument("--share", type=float, default=0.95, help="of the cases that must be right; none may be wrong")
    options = parser.parse_args()
    cases = [path.parent for folder in options.folders for path in sorted(folder.rglob("case.json"))]
    cases = [case for case in cases if (model_of(case).suffix == ".json") != IS_PADDLE_3 and not has_lod(case)]
    if not cases:
        parser.error(f"there is no case to convert to {SUFFIX}")
    counts: collections.Counter[str] = collections.Counter()
    for case in cases:
        verdict, reason = outcome_of(case, options.pirogue)
        counts[verdict] += 1
        if reason:
            print(f"{case.parent.name}/{case.name}: {verdict}: {reason}", flush=True)
    print(
        f"Paddle {paddle.__version__}:",
        ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("right", "refused", "failed", "wrong")),
    )
    return int(counts["wrong"] > 0 or counts["right"] < options.share * len(cases))


if __name__ == "__main__":
    sys.exit(main())
