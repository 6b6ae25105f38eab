"""The cases that each check expects to be refused, in a list beside this file: a name on each line, then `#` and why.

A check fails on any other refusal, and on a listed case that passes. With UPDATE_REFUSALS=1, it rewrites its list.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

LONGEST_REASON = 160
# A folder differs from run to run.
NOISE = re.compile(r"pirogue: |(?<!\S)\S*/(?=\w+\.\w)")


class Outcome(NamedTuple):
    verdict: Literal["passed", "refused", "failed"]
    reason: str = ""


def read(path: Path) -> dict[str, str]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {name.strip(): reason.strip() for name, _, reason in (line.partition("#") for line in lines)}


def report(list_name: str | Path, outcomes: Iterable[tuple[str, Outcome]]) -> int:
    """Prints what is unexpected as it comes, and then the tally. Gives the exit status."""
    path = Path(__file__).parent / f"{list_name}.txt"
    listed, updates = read(path), os.environ.get("UPDATE_REFUSALS") == "1"
    tally: Counter[str] = Counter()
    changes = 0
    for name, (verdict, reason) in outcomes:
        tally[verdict] += 1
        line = " ".join(reason.split())
        if verdict == "failed":
            print(f"{name}: failed: {line}", flush=True)
        elif (verdict == "refused") != (name in listed):
            changes += 1
            print(f"{name}: {'is refused: ' + line if verdict == 'refused' else 'is no longer refused'}", flush=True)
        if verdict == "refused":
            listed[name] = NOISE.sub("", line)[:LONGEST_REASON].rstrip()
        elif verdict == "passed":
            listed.pop(name, None)
    print(f"{path.stem}: {tally['passed']} passed, {tally['refused']} refused, {tally['failed']} failed")
    if updates:
        path.write_text("".join(f"{name}  # {reason}\n" for name, reason in sorted(listed.items())))
    elif changes:
        print(f"{changes} differ from {path}. If that is intended, run this again with UPDATE_REFUSALS=1.")
    return int(tally["failed"] > 0 or tally["passed"] == 0 or (changes > 0 and not updates))
