"""The Vulkan back end: its tests, and ResNet-50 against the testbed's own device."""

import json
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.race import HALF_TOLERANCE, saved

from .kernels import run_tests
from .processes import Command, run
from .race import SECONDS_OF_TIMING, Score, Track, network_call, result_of_race
from .report import Result, Verdict
from .testbed import BUNDLE, Testbed

ROW = "vulkan"
MOST_TIMES_SLOWER = 3


def race_resnet(track: Track, batch: int) -> Score:
    model, inputs = network_call(track, "resnet50", batch)
    setting = [str(model), saved(inputs, f"{track.testbed.scratch}/call.npz"), "--precision", "f16"]
    answers, times = [], []
    for testbed in (replace(track.testbed, device="vulkan"), track.testbed):
        answer = testbed.scratch / f"{testbed.device}.npz"
        track.output_of(testbed.pirogue("run", *setting, "-o", answer))
        with np.load(answer) as arrays:
            answers.append(arrays[arrays.files[0]])
        figures = track.output_of(testbed.pirogue("bench", *setting, "--seconds", SECONDS_OF_TIMING, "--json"))
        times.append(json.loads(figures)["call_ms"])
    error = np.linalg.norm(answers[0] - answers[1]) / np.linalg.norm(answers[1])
    if not error <= HALF_TOLERANCE:
        raise ValueError(f"the answers differ by {error:.3g} of their norm, and {HALF_TOLERANCE} is allowed")
    ratio, peer = times[0] / times[1], track.testbed.device
    text = f"{ratio:.2f} of {peer}'s time (at most {MOST_TIMES_SLOWER}): {times[0]:.3f} ms, {peer} {times[1]:.3f} ms"
    return Score(text, ratio <= MOST_TIMES_SLOWER)


def check(testbed: Testbed, deadline: float) -> list[Result]:
    listing = run(Command([BUNDLE / "bin/pirogue", "devices"], testbed.environment), deadline).output
    devices = [line for line in listing.splitlines() if line.startswith("vulkan")]
    print(*devices, sep="\n")
    if not devices or not devices[0].startswith("vulkan:0"):
        return [Result(ROW, "all", Verdict.NOT_RUN, devices[0] if devices else "the bundle has no Vulkan back end")]
    results = run_tests(ROW, testbed.vulkan_tests, deadline)
    if ": software," in devices[0] and testbed.device != "cpu":
        return [*results, Result(ROW, "the race", Verdict.NOT_RUN, "no GPU has a Vulkan driver")]
    track = Track(testbed, deadline)
    return results + [
        result_of_race(f"ResNet-50 on Vulkan, batch {batch}", partial(race_resnet, batch=batch), track)
        for batch in track.sizes.batches
    ]
