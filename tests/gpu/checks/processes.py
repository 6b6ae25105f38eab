"""Runs commands until a deadline, which is a reading of `time.monotonic`."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    # Added to this process's own.
    environment: dict[str, str]
    folder: Path | None = None


@dataclass(frozen=True)
class Ending:
    # None if the deadline came first.
    status: int | None
    output: str = ""
    errors: str = ""

    def __str__(self) -> str:
        return f"{self.output}{self.errors}exit status {self.status}"


def run(command: Command, deadline: float) -> Ending:
    if time.monotonic() >= deadline:
        return Ending(None)
    # Files, since a pipe stays open for as long as any descendant lives.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command.words,
            env=os.environ | command.environment,
            cwd=command.folder,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        for file in (output, errors):
            file.seek(0)
        return Ending(status, output.read().decode(errors="replace"), errors.read().decode(errors="replace"))


def run_all(commands: Sequence[Command], deadline: float) -> list[Ending]:
    """Starts them in order, one on each core."""
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(lambda command: run(command, deadline), commands))
