"""One workload's race. A shared machine's speed swings, so contestants take short turns and each one's best counts."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import Arrays, Contrast, Workload

# Of the norm of the difference to the norm of the answer.
TOLERANCE, HALF_TOLERANCE = 1e-3, 1e-2


@dataclass(frozen=True)
class Rules:
    pirogue: Path
    threads: int
    turns: int
    seconds: float


@dataclass(frozen=True)
class Contestant:
    program: list[str]
    arguments: list[str]

    def call(self, command: str, *flags: str) -> str:
        line = [*self.program, command, *self.arguments, *flags]
        return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout

    def answers(self) -> list[NDArray[Any]]:
        with tempfile.TemporaryDirectory() as folder:
            self.call("run", "-o", folder + "/")
            return [array for path in sorted(Path(folder).iterdir()) for array in np.load(path).values()]

    def call_ms(self, seconds: float) -> float:
        return float(json.loads(self.call("bench", "--json", "--seconds", str(seconds)))["call_ms"])


def numbers(array: NDArray[Any]) -> NDArray[np.float64]:
    """bf16 travels as its bits."""
    return ((array.astype(np.uint32) << 16).view(np.float32) if array.dtype == np.uint16 else array).astype(np.float64)


def agree(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    allowed = (HALF_TOLERANCE if theirs.itemsize == 2 else TOLERANCE) * np.linalg.norm(numbers(theirs))
    return ours.shape == theirs.shape and bool(np.linalg.norm(numbers(ours) - numbers(theirs)) <= allowed)


def saved(inputs: Arrays, path: str) -> str:
    np.savez(path, allow_pickle=False, **inputs)
    return path


def best_times(contestants: dict[str, Contestant], rules: Rules) -> dict[str, float]:
    turns = [{name: each.call_ms(rules.seconds) for name, each in contestants.items()} for _ in range(rules.turns)]
    return {name: min(turn[name] for turn in turns) for name in contestants}


def race(workload: Workload, rules: Rules) -> dict[str, float]:
    """The best time of a call in milliseconds, for Pirogue and then each peer. Exits if their answers differ."""
    with tempfile.TemporaryDirectory() as folder:
        shared = [saved(inputs, f"{folder}/{index}.npz") for index, inputs in enumerate(workload.calls())]
        shared += ["--threads", str(rules.threads)]
        contestants = {"pirogue": Contestant([str(rules.pirogue)], [str(workload.model), *shared])}
        ours = contestants["pirogue"].answers()
        for peer, model in workload.peers.items():
            contestants[peer] = Contestant([sys.executable, "-m", "benchmarks.peer", peer], [model, *shared])
            theirs = contestants[peer].answers()
            if len(ours) != len(theirs) or not all(map(agree, ours, theirs)):
                sys.exit(f"{workload.name}: Pirogue and {peer} give different answers")
        return best_times(contestants, rules)


def race_itself(contrast: Contrast, rules: Rules) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        contestants = {}
        for name, run in contrast.runs.items():
            arguments = [str(contrast.model), saved(run.inputs, f"{folder}/{name}.npz"), "--precision", run.precision]
            arguments += ["--threads", str(run.threads or rules.threads)]
            contestants[name] = Contestant([str(rules.pirogue)], arguments)
        return best_times(contestants, rules)
