"""The corpus as it travels: its `check`, the names of all its cases, and those cases whose part was copied."""

import json
from dataclasses import dataclass
from pathlib import Path

GROUPS = ("real", "flow-2.6", "flow-3.3", "ops-2.6", "ops-3.3", "train-2.6")
OCR_MODELS = ("real/ppocr-v4-det", "real/ppocr-v4-rec", "real/ppocr-cls")
ALL_CASES = "cases.json"


@dataclass(frozen=True)
class Corpus:
    folder: Path
    # Cases are named GROUP/CASE.
    cases: list[str]
    left_out: list[str]


def cases_in(folder: Path) -> list[str]:
    return [f"{group}/{facts.parent.name}" for group in GROUPS for facts in sorted(folder.glob(f"{group}/*/case.json"))]


def find(folder: Path) -> Corpus | None:
    if not folder.exists():
        return None
    cases = cases_in(folder)
    return Corpus(folder, cases, [case for case in json.loads((folder / ALL_CASES).read_text()) if case not in cases])
