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

from benchmarks.workloads import PROGRAMS, Arrays, Contrast, Workload

# Of the norm of the difference to the norm of the answer.
TOLERANCE = 1e-3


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


def agree(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    return ours.shape == theirs.shape and bool(np.linalg.norm(ours - theirs) <= TOLERANCE * np.linalg.norm(theirs))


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
        for name, (inputs, threads) in contrast.runs.items():
            call = saved(inputs, f"{folder}/{name}.npz")
            arguments = [str(PROGRAMS / f"{contrast.name}.pir"), call, "--threads", str(threads)]
            contestants[name] = Contestant([str(rules.pirogue)], arguments)
        return best_times(contestants, rules)
