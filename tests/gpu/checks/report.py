"""What the checks found, and how it is printed."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum

from .processes import Ending

MOST_LINES_OF_A_FAILURE = 30


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "failed"
    NO_TIME = "no time"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Result:
    # The line of the summary that counts it.
    row: str
    name: str
    verdict: Verdict
    # What went wrong, or why it was not run.
    reason: str = ""
    figures: str = ""


def result_of(row: str, name: str, ending: Ending) -> Result:
    if ending.status is None:
        return Result(row, name, Verdict.NO_TIME)
    return Result(row, name, Verdict.FAILED, str(ending)) if ending.status else Result(row, name, Verdict.PASSED)


def abridged(text: str) -> list[str]:
    """Keeps both ends: a sanitizer's first error matters most, and a traceback's last line."""
    lines, half = text.strip().splitlines(), MOST_LINES_OF_A_FAILURE // 2
    return lines if len(lines) <= MOST_LINES_OF_A_FAILURE else [*lines[:half], "...", *lines[-half:]]


def print_problems(results: list[Result]) -> None:
    for result in results:
        if result.verdict in (Verdict.FAILED, Verdict.NOT_RUN):
            heading = f"{result.verdict.value}: {result.row}: {result.name}"
            print(heading, *abridged(result.reason), sep="\n    ", flush=True)


def print_summary(results: list[Result]) -> None:
    rows: dict[str, list[Result]] = {}
    for result in results:
        rows.setdefault(result.row, []).append(result)
    width = max(map(len, rows))
    print(f"\n{'':{width}}", *(f"{verdict.value:>8}" for verdict in Verdict))
    for row, members in rows.items():
        counts = Counter(member.verdict for member in members)
        figures = [f"  {member.figures}" for member in members if member.figures]
        print(f"{row:{width}}", *(f"{counts[verdict] or '.':>8}" for verdict in Verdict), *figures)
