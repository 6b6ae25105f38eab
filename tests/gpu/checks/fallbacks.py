"""Whether the OCR models become CUDA graphs, and each way in which they fall back to something slower."""

import json

from .corpus import OCR_MODELS
from .processes import run
from .report import Result, Verdict, result_of
from .testbed import Testbed


def result_for(case: str, precision: str, testbed: Testbed, deadline: float) -> Result:
    row = f"fallbacks: {case.split('/')[1]} in {precision}"
    if not testbed.corpus:
        return Result(row, case, Verdict.NOT_RUN, "the bundle was made without the corpus")
    folder = testbed.corpus.folder / case
    flags = ["--precision", precision, "--seconds", "0.2", "--json"]
    if (ending := run(testbed.pirogue("bench", folder, folder / "0.in.npz", *flags), deadline)).status != 0:
        return result_of(row, case, ending)
    figures = json.loads(ending.output)
    tallies = figures.get("device", {})
    fallbacks = {event: count for event, count in tallies.items() if event.startswith("fallback: ")}
    for event, count in fallbacks.items():
        print(f"{row}: {count} x {event}")
    has_graph = "graph made" in tallies or testbed.device == "cpu"
    summary = f"{figures['call_ms']:.2f} ms a call, {sum(fallbacks.values())} fallbacks"
    return Result(row, case, Verdict.PASSED if has_graph else Verdict.FAILED, "no graph was made", summary)


def check(testbed: Testbed, deadline: float) -> list[Result]:
    return [result_for(case, precision, testbed, deadline) for precision in ("f32", "f16") for case in OCR_MODELS]
