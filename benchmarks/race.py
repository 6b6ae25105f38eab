"""One workload's race. A shared machine's speed swings, so contestants take short turns and each one's best counts."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import CALL, Arrays, Contrast, Figure, Workload

# Of the norm of the difference to the norm of the answer.
TOLERANCE, HALF_TOLERANCE = 1e-3, 1e-2
# OpenVINO asks its own copy of oneDNN what the CPU has. The other peers cannot be limited.
AVX2_LIMITS = {"PIROGUE_MAX_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
LIMITED_PEER = "openvino"
PEER = [sys.executable, "-m", "benchmarks.peer"]
# For each figure, that of each contestant. The first is held against the best of the others.
Results = dict[Figure, dict[str, float]]


@dataclass(frozen=True)
class Rules:
    pirogue: Path
    threads: int
    turns: int
    seconds: float
    avx2: bool


@dataclass(frozen=True)
class Contestant:
    program: list[str]
    model: str
    inputs: list[str]
    flags: list[str]
    avx2: bool
    has_cache: bool = True

    def call(self, command: str, *flags: str, is_cold: bool = False) -> str:
        line = [*self.program, command, self.model, *self.inputs, *self.flags, *flags]
        with tempfile.TemporaryDirectory() as empty:
            variables = {**os.environ, **(AVX2_LIMITS if self.avx2 else {})}
            variables |= {"PIROGUE_CACHE_DIR": empty} if is_cold else {}
            return subprocess.run(line, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout

    def answers(self, rounds: int) -> list[NDArray[Any]]:
        with tempfile.TemporaryDirectory() as folder:
            replace(self, inputs=self.inputs * rounds).call("run", "-o", folder + "/")
            return [array for path in sorted(Path(folder).iterdir()) for array in np.load(path).values()]

    def measure(self, figures: tuple[Figure, ...], seconds: float) -> dict[Figure, float]:
        """One process gives all the figures, but one with an empty cache takes a second."""

        @cache
        def report(is_cold: bool) -> Any:  # noqa: ANN401
            length = seconds if CALL in figures and not is_cold else 0
            return json.loads(self.call("bench", "--json", "--seconds", str(length), is_cold=is_cold))

        return {each: sum(report(each.is_cold and self.has_cache)[key] for key in each.keys) for each in figures}


def numbers(array: NDArray[Any]) -> NDArray[np.float64]:
    """bf16 travels as its bits."""
    return ((array.astype(np.uint32) << 16).view(np.float32) if array.dtype == np.uint16 else array).astype(np.float64)


def agree(ours: NDArray[Any], theirs: NDArray[Any], tolerance: float | None) -> bool:
    if theirs.dtype.kind == "i":
        return np.array_equal(ours, theirs)
    allowed = (tolerance or (HALF_TOLERANCE if theirs.itemsize == 2 else TOLERANCE)) * np.linalg.norm(numbers(theirs))
    return ours.shape == theirs.shape and bool(np.linalg.norm(numbers(ours) - numbers(theirs)) <= allowed)


def saved(inputs: Arrays, path: str) -> str:
    np.savez(path, allow_pickle=False, **inputs)
    return path


def best_of_turns(contestants: dict[str, Contestant], figures: tuple[Figure, ...], rules: Rules) -> Results:
    turns = [
        {name: each.measure(figures, rules.seconds) for name, each in contestants.items()} for _ in range(rules.turns)
    ]
    return {figure: {name: min(turn[name][figure] for turn in turns) for name in contestants} for figure in figures}


def race(workload: Workload, rules: Rules) -> Results:
    """The best figures, for Pirogue and then each peer. Exits if their answers differ."""
    with tempfile.TemporaryDirectory() as folder:
        inputs = [saved(call, f"{folder}/{index}.npz") for index, call in enumerate(workload.calls())]
        flags = ["--threads", str(rules.threads)]
        program = [*PEER, "pirogue"] if workload.through_torch else [str(rules.pirogue)]
        own = Contestant(program, str(workload.source or workload.model), inputs, [*flags, *workload.flags], rules.avx2)
        contestants = {"pirogue": own}
        ours = own.answers(workload.checked_rounds)
        for peer, model in workload.peers.items():
            if rules.avx2 and peer != LIMITED_PEER:
                continue
            contestants[peer] = Contestant([*PEER, peer], model, inputs, flags, rules.avx2, has_cache=False)
            theirs = contestants[peer].answers(workload.checked_rounds)
            if len(ours) != len(theirs) or not all(map(agree, ours, theirs, repeat(workload.tolerance))):
                sys.exit(f"{workload.name}: Pirogue and {peer} give different answers")
        return best_of_turns(contestants, workload.figures, rules)


def race_itself(contrast: Contrast, rules: Rules) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        contestants = {}
        for name, run in contrast.runs.items():
            inputs = [saved(run.inputs, f"{folder}/{name}.npz")] * run.calls
            flags = ["--precision", run.precision, "--threads", str(run.threads or rules.threads), *run.flags]
            contestants[name] = Contestant(
                [str(rules.pirogue)], str(run.model or contrast.model), inputs, flags, rules.avx2
            )
        return best_of_turns(contestants, contrast.figures, rules)
