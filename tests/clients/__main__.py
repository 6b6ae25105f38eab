"""Runs each client on ONNX Runtime and under `python -m pirogue`, and fails unless the answers agree."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import models


@dataclass(frozen=True)
class Client:
    fill: Callable[[Path, Path], None] = models.nothing
    package: str | None = None
    """The folder that it is installed in, if its pins clash with the others'."""
    peer: str | None = None
    """The program that gives the right answer, if not its own."""
    rival: str | None = None
    """The folder of another package that runs the same program."""


CLIENTS = {
    "rapidocr": Client(models.rapidocr, rival="rapidocr_ng"),
    "rapid-layout": Client(),
    "magika": Client(),
    "silero-vad": Client(models.speech),
    "piper": Client(models.voice),
    "fastembed": Client(models.minilm),
    "optimum": Client(models.smollm),
    "optimum-io-binding": Client(models.smollm),
    "paddleocr": Client(models.paddlex, "paddleocr"),
    "paddleocr-paddle": Client(models.paddlex, "paddleocr", peer="paddleocr"),
    "paddleocr-tensorrt": Client(models.paddlex, "paddleocr", peer="paddleocr"),
}

# No client may reach for the network.
OFFLINE = {"HF_HUB_OFFLINE": "1", "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True", "ORT_DISABLE_TELEMETRY": "1"}


def folder_for(client: Client, packages: Path) -> Path:
    folder = packages / "client-models" / client.fill.__name__
    if not folder.exists():
        part = folder.with_suffix(".part")
        shutil.rmtree(part, ignore_errors=True)
        part.mkdir(parents=True)
        client.fill(part, packages)
        part.rename(folder)
    return folder


def run(launcher: list[str], arguments: list[str], package: Path | None) -> Any:  # noqa: ANN401
    paths = os.pathsep.join(str(path) for path in (package, os.environ.get("PYTHONPATH")) if path)
    command = [sys.executable, *launcher, "-m", "tests.clients.programs", *arguments]
    environment = os.environ | OFFLINE | {"PYTHONPATH": paths}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def agree(ours: Any, theirs: Any) -> bool:  # noqa: ANN401
    """Text and integers are equal, and each list of floats is within 0.1% in norm."""
    if isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and agree(list(ours.values()), list(theirs.values()))
    if not isinstance(theirs, list):
        return agree([ours], [theirs]) if isinstance(theirs, float) else bool(ours == theirs)
    if len(ours) != len(theirs):
        return False
    if all(isinstance(each, float) for each in theirs):
        return bool(np.linalg.norm(np.subtract(ours, theirs)) <= 1e-3 * np.linalg.norm(theirs))
    return all(map(agree, ours, theirs))


def check(name: str, packages: Path, turns: int, seconds: float) -> None:
    client = CLIENTS[name]
    package = packages / client.package if client.package else None
    rest = [str(folder_for(client, packages)), str(seconds)]
    contestants = {
        "Pirogue": (["-m", "pirogue"], [name, *rest], package),
        "ONNX Runtime": ([], [client.peer or name, *rest], package),
    }
    if client.rival and seconds:
        contestants[client.rival] = [], [name, *rest], packages / client.rival
    rounds = [{who: run(*how) for who, how in contestants.items()} for _ in range(turns)]

    ours, theirs = rounds[0]["Pirogue"], rounds[0]["ONNX Runtime"]
    if ours["engines"] != ["pirogue._core"] or "pirogue._core" in theirs["engines"]:
        sys.exit(f"{name} ran on {ours['engines']} and on {theirs['engines']}")
    if not theirs["answer"] or (isinstance(theirs["answer"], dict) and not all(theirs["answer"].values())):
        sys.exit(f"{name} found nothing: {theirs['answer']}")
    if not agree(ours["answer"], theirs["answer"]):
        sys.exit(f"{name} answers\n{ours['answer']!s:.2000}\nand on ONNX Runtime\n{theirs['answer']!s:.2000}")
    line = f"{name:<20}agrees"
    if seconds:
        best = {who: min(results[who]["ms"] for results in rounds) for who in contestants}
        line += f"{best['Pirogue'] / best['ONNX Runtime']:6.2f}   "
        line += ", ".join(f"{who}: {ms:.1f} ms" for who, ms in best.items())
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.clients", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CLIENT", help=f"by default, all: {', '.join(CLIENTS)}")
    parser.add_argument("--packages", type=Path, default="build/deps")
    parser.add_argument("--seconds", type=float, default=0, help="also time each for this long; a time fails nothing")
    parser.add_argument("--turns", type=int, default=1, help="for each engine; its best counts")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CLIENTS):
        parser.error(f"there is no client {', '.join(sorted(unknown))}")
    for name in options.names or CLIENTS:
        check(name, options.packages.absolute(), options.turns, options.seconds)


if __name__ == "__main__":
    main()
