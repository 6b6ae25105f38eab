"""The corpus as it travels: one archive of its `check` and its cases, with the names of those that had no room."""

import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

GROUPS = ("real", "flow-2.6", "flow-3.3", "ops-2.6", "ops-3.3", "train-2.6")
ARCHIVE, LEFT_OUT = "corpus.tar.gz", "corpus-left-out.json"


@dataclass(frozen=True)
class Corpus:
    folder: Path
    # Cases are named GROUP/CASE.
    cases: list[str]
    left_out: list[str]


def cases_in(folder: Path) -> list[str]:
    return [f"{group}/{facts.parent.name}" for group in GROUPS for facts in sorted(folder.glob(f"{group}/*/case.json"))]


def as_ordinary_file(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A read-only corpus must not unpack into folders that cannot be filled or removed."""
    member.mode = 0o755
    return member


def pack(folder: Path, bundle: Path, room: int) -> list[str]:
    """Leaves out the largest cases until the rest fit in `room` bytes, and returns their names."""
    sizes = {case: sum(path.stat().st_size for path in (folder / case).iterdir()) for case in cases_in(folder)}
    kept = sorted(sizes, key=lambda case: sizes[case])
    left_out: list[str] = []
    while True:
        with tarfile.open(bundle / ARCHIVE, "w:gz", compresslevel=6, dereference=True) as archive:
            for name in ["check", *sorted(kept)]:
                archive.add(folder / name, name, filter=as_ordinary_file)
        excess = (bundle / ARCHIVE).stat().st_size - room
        if excess <= 0 or not kept:
            (bundle / LEFT_OUT).write_text(json.dumps(left_out))
            return left_out
        while excess > 0 and kept:
            left_out.append(kept.pop())
            excess -= sizes[left_out[-1]]


def unpack(bundle: Path, folder: Path) -> Corpus | None:
    if not (bundle / ARCHIVE).exists():
        return None
    with tarfile.open(bundle / ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return Corpus(folder, cases_in(folder), json.loads((bundle / LEFT_OUT).read_text()))
