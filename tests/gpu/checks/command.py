"""Checks Pirogue's CUDA and Vulkan back ends on this machine's GPU, and prints one summary.

  kernels     every CUDA kernel against the back end `reference`
  fallbacks   whether the OCR models become graphs, and what falls back and why
  cases       the corpus, in f32, and its real models in half precision
  sanitizer   a sample of both under compute-sanitizer
  race        against PyTorch and JAX
  vulkan      every Vulkan shader against `reference`, and ResNet-50 against the CUDA back end

Exit status: 0 if all passed, 1 if something failed, 2 for wrong usage, 3 if nothing failed but something had no time
or could not be run, 77 if there is no GPU.
"""

import argparse
import importlib
import re
import tempfile
import time
import traceback
from pathlib import Path

from .processes import run
from .report import Result, Verdict, print_problems, print_summary, result_of
from .testbed import Testbed

FAILED, INCOMPLETE, NO_GPU = 1, 3, 77
# Each part is the module of its name. It gets this share of the time that is left, against the parts after it.
SHARES = {"kernels": 3, "fallbacks": 2, "cases": 8, "sanitizer": 3, "race": 7, "vulkan": 3}
QUICK_PARTS, QUICK_SECONDS, FULL_SECONDS = ["kernels", "fallbacks", "cases", "race"], 270, 570
PROBE, PROBE_SECONDS = Path(__file__).parent / "probe.pir", 90
# Any other error of the probe, such as a library that does not load, is the bundle's fault.
MISSING_GPU = re.compile(r"\bno (NVIDIA |CUDA )*(driver|GPU)\b")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, with a small race")
    parser.add_argument("--seconds", type=float, help=f"the time for all the parts (default: {FULL_SECONDS})")
    parser.add_argument("--quick", action="store_true", help=f"{', '.join(QUICK_PARTS)}, in {QUICK_SECONDS} s")
    options = parser.parse_args()
    options.seconds = options.seconds or (QUICK_SECONDS if options.quick else FULL_SECONDS)
    options.parts = options.parts or (QUICK_PARTS if options.quick else [*SHARES])
    if unknown := set(options.parts) - set(SHARES):
        parser.error(f"there is no part {', '.join(sorted(unknown))}; there are {', '.join(SHARES)}")
    return options


def run_part(part: str, testbed: Testbed, deadline: float) -> list[Result]:
    start = time.monotonic()
    print(f"{part}: starting, with {max(deadline - start, 0):.0f} s", flush=True)
    try:
        # Imported late, so that finding no GPU takes only the standard library.
        results: list[Result] = importlib.import_module(f".{part}", __package__).check(testbed, deadline)
    except Exception:  # The other parts' results are still worth having.
        results = [Result(part, "the script", Verdict.FAILED, traceback.format_exc())]
    print_problems(results)
    print(f"{part}: took {time.monotonic() - start:.0f} s", flush=True)
    return results


def main() -> int:
    options = parse_options()
    end = time.monotonic() + options.seconds
    parts = [part for part in SHARES if part in options.parts]
    with tempfile.TemporaryDirectory(prefix="pirogue-gpu-", ignore_cleanup_errors=True) as scratch:
        testbed = Testbed(options.device, Path(scratch))
        probe = run(testbed.pirogue("bench", PROBE, "--seconds", "0.01"), min(end, time.monotonic() + PROBE_SECONDS))
        if probe.status == 1 and MISSING_GPU.search(probe.errors):
            print(f"no GPU: {probe.errors.strip()}")
            return NO_GPU
        results = [result_of("a tiny program", PROBE.name, probe)]
        print_problems(results)
        for index, part in enumerate(parts):
            now, share = time.monotonic(), SHARES[part] / sum(SHARES[each] for each in parts[index:])
            results += run_part(part, testbed, now + share * (end - now))
    print_summary(results)
    verdicts = {result.verdict for result in results}
    return FAILED if Verdict.FAILED in verdicts else 0 if verdicts == {Verdict.PASSED} else INCOMPLETE
