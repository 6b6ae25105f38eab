"""Reads the cases that `tests.conformance.cases` exports, and compares with their answers."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.conformance.refusals import Outcome


def cases_in(folders: Iterable[Path]) -> dict[str, Path]:
    cases = (path.parent for folder in folders for path in sorted(folder.rglob("case.json")))
    return {f"{case.parent.name}/{case.name}": case for case in cases}


def model_of(case: Path) -> Path:
    return next((case / name for name in ("model.pdmodel", "model.json") if (case / name).exists()), case)


def calls_of(case: Path) -> list[Path]:
    return [case / f"{call}.in.npz" for call in range(len(list(case.glob("*.in.npz"))))]


def without_offsets(names: Iterable[str]) -> list[str]:
    """The answers leave out the sequence offsets of the outputs."""
    return [name for name in names if not name.endswith(".lod0")]


def compare(case: Path, calls: Iterable[list[NDArray[Any]]]) -> Outcome:
    """`calls` has the outputs of each."""
    facts = json.loads((case / "case.json").read_text())
    for call, outputs in enumerate(calls):
        answers = np.load(case / f"{call}.out.npz")
        if len(outputs) != len(answers):
            return Outcome("failed", f"{len(outputs)} outputs, not {len(answers)}")
        for place, found in enumerate(outputs):
            expected, where = answers[str(place)], f"call {call}, output {place}"
            if (found.dtype, found.shape) != (expected.dtype, expected.shape):
                return Outcome("failed", f"{where}: {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}")
            rtol, atol = (facts.get("rtol", 1e-4), facts.get("atol", 1e-5)) if found.dtype.kind in "fc" else (0, 0)
            if not np.allclose(found, expected, rtol, atol, equal_nan=True):
                return Outcome("failed", f"{where}: other values")
    return Outcome("passed")
