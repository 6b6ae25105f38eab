"""Races Pirogue against PyTorch and JAX, one process at a time."""

import json
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.race import saved
from benchmarks.workloads import PROGRAMS, Arrays, chain

from .processes import Command, Ending, run
from .report import Result, Verdict, result_of
from .testbed import BUNDLE, Testbed

SECONDS_OF_TIMING = "1"
# The instructions of a profile that move data to or from the GPU.
TRANSFERS = ("kernel.to_device", "kernel.to_host")


@dataclass(frozen=True)
class Sizes:
    batches: tuple[int, ...]
    image: int
    chain_rows: int
    trips: int
    tokens: int


# There are so many trips that the fixed cost of a call does not show.
SIZES = {"cuda": Sizes((1, 32), 224, 2048, 10_000, 512), "cpu": Sizes((2,), 64, 64, 100, 20)}


@dataclass(frozen=True)
class Score:
    figures: str
    meets_target: bool


class UnfinishedError(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


@dataclass(frozen=True)
class Track:
    testbed: Testbed
    deadline: float

    @property
    def sizes(self) -> Sizes:
        return SIZES[self.testbed.device]

    def output_of(self, command: Command) -> str:
        if (ending := run(command, self.deadline)).status != 0:
            raise UnfinishedError(ending)
        return ending.output

    def python(self, module: str, *arguments: str | Path) -> str:
        return self.output_of(Command([sys.executable, "-m", f"{__package__}.{module}", *arguments], {}, BUNDLE))

    def race(self, model: Path, inputs: Arrays, peer: str, precision: str = "f32") -> tuple[dict[str, Any], float]:
        """What `pirogue bench` prints, and the peer's milliseconds. The peer first checks that the answers agree."""
        call, answer = saved(inputs, f"{self.testbed.scratch}/call.npz"), self.testbed.scratch / "answer.npz"
        setting, timing = [str(model), call, "--precision", precision], ["--seconds", SECONDS_OF_TIMING]
        self.output_of(self.testbed.pirogue("run", *setting, "-o", answer))
        theirs = self.python("peers", peer, call, answer, "--device", self.testbed.device, *timing)
        # Only the copy is a match for one kernel; the other peers are timed by the call.
        profile = ["--profile"] if peer == "copy" else []
        ours = self.output_of(self.testbed.pirogue("bench", *setting, *timing, *profile, "--json"))
        return json.loads(ours), float(theirs.split()[-1])


def race_chain(track: Track) -> Score:
    workload = chain("bf16")
    inputs = {name: array[: track.sizes.chain_rows] for name, array in workload.calls()[0].items()}
    figures, copy_ms = track.race(workload.model, inputs, "copy")
    kernels = [row for row in figures["profile"] if not row["kernel"].startswith(TRANSFERS)]
    ms = sum(row["ms"] for row in kernels)
    share, gigabytes_a_second = copy_ms / ms, 3 * inputs["a"].nbytes / ms / 1e6
    times = f"{ms * 1e3:.1f} us ({gigabytes_a_second:.0f} GB/s), a copy {copy_ms * 1e3:.1f} us"
    print("The chain's time is that of:", *(row["kernel"] for row in kernels), sep="\n    ")
    return Score(f"{share:.2f} of a copy's bandwidth (at least 0.85): {times}", share >= 0.85)


def time_trips(track: Track, model: Path, peer: str, rows: int, trips: int) -> tuple[float, str]:
    """Pirogue's time over JAX's, and both."""
    noise = np.random.default_rng(0)
    # Near a multiple of the identity, so that the state settles away from zero and rounding errors die out.
    w = 1.5 * np.eye(256) + noise.normal(0, 0.002, (256, 256))
    h = noise.choice([-1, 1], (rows, 256))
    inputs = {"n": np.array(trips), "h": h.astype(np.float32), "w": w.astype(np.float32)}
    figures, jax_ms = track.race(model, inputs, peer)
    times = f"{figures['call_ms'] / trips * 1e3:.2f} us a trip, JAX {jax_ms / trips * 1e3:.2f} us"
    return figures["call_ms"] / jax_ms, times


def race_loop(track: Track) -> Score:
    ratio, times = time_trips(track, PROGRAMS / "loop-rnn.pir", "rnn", 8, track.sizes.trips)
    return Score(f"{ratio:.2f} of JAX's time (at most 0.5): {times}", ratio <= 0.5)


def race_decoder(track: Track) -> Score:
    ratio, times = time_trips(track, Path(__file__).with_name("decoder.pir"), "decoder", 1, track.sizes.tokens)
    return Score(f"{ratio:.2f} of JAX's time (no target): {times}", True)


def network_call(track: Track, name: str, batch: int) -> tuple[Path, Arrays]:
    model, noise = track.testbed.scratch / f"{name}.pir", np.random.default_rng(0)
    if not model.exists():
        track.python("networks", name, model)
    # Each image has a contrast of its own, since noise of one strength always gets much the same answer.
    side = track.sizes.image
    images = np.linspace(1, 3, batch).reshape(-1, 1, 1, 1) * noise.normal(size=(batch, 3, side, side))
    return model, {"x": images.astype(np.float32)}


def race_network(track: Track, name: str, batch: int, target: float | None = None) -> Score:
    figures, torch_ms = track.race(*network_call(track, name, batch), name, "f16")
    ratio = figures["call_ms"] / torch_ms
    times = f"{figures['call_ms']:.3f} ms, torch.compile {torch_ms:.3f} ms"
    aim = f"at most {target}" if target else "no target"
    return Score(f"{ratio:.2f} of PyTorch's time ({aim}): {times}", not target or ratio <= target)


def result_of_race(name: str, race: Callable[[Track], Score], track: Track) -> Result:
    try:
        score = race(track)
    except UnfinishedError as error:
        return result_of(f"race: {name}", "a contestant", error.ending)
    except Exception:  # The other races are still worth running.
        return Result(f"race: {name}", "the script", Verdict.FAILED, traceback.format_exc())
    # The targets are for a GPU. On a CPU it is enough that the answers agree.
    verdict = Verdict.PASSED if score.meets_target or track.testbed.device == "cpu" else Verdict.FAILED
    return Result(f"race: {name}", "the target", verdict, score.figures, score.figures)


def check(testbed: Testbed, deadline: float) -> list[Result]:
    track = Track(testbed, deadline)
    # The quick ones first: torch.compile takes a minute for each batch size.
    races: dict[str, Callable[[Track], Score]] = {"chain in bf16": race_chain, "h = tanh(h @ w)": race_loop}
    races["a decoder's loop"] = race_decoder
    for batch in track.sizes.batches:
        races[f"ResNet-50 in f16, batch {batch}"] = partial(race_network, name="resnet50", batch=batch, target=1.0)
        races[f"MobileNetV2 in f16, batch {batch}"] = partial(race_network, name="mobilenet_v2", batch=batch)
    return [result_of_race(name, race, track) for name, race in races.items()]
