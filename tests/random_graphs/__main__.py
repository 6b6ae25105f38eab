"""Runs random ONNX graphs in Pirogue, and fails if it crashes, refuses one, or differs from both oracles."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from .generate import generate
from .judge import FAULTS, Judge, compiled_answers, pirogue_answers
from .shrink import shrink


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.random_graphs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seeds", type=int, nargs="+", help="just these")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="for the model and the inputs of each finding")
    parser.add_argument("--shrink", action="store_true", help="make each finding small, and print its graph")
    parser.add_argument("--compiled", action="store_true", help="compile each ahead of time")
    options = parser.parse_args()

    judge, tally = Judge(compiled_answers if options.compiled else pirogue_answers), Counter()
    for seed in options.seeds or range(options.first, options.first + options.count):
        case = generate(seed)
        verdict = judge(case)
        tally[verdict.kind] += 1
        is_fault = verdict.kind in FAULTS
        if is_fault and options.shrink:
            case, verdict = shrink(case, verdict, judge)
        if is_fault and options.save:
            case.save(options.save / str(seed))
        if verdict.detail:
            print(f"seed {seed}: {verdict.kind}: {' '.join(verdict.detail.split())[:500]}", flush=True)
        if is_fault and options.shrink:
            print(case, end="\n\n", flush=True)
    print(f"Of {tally.total()}: {', '.join(f'{count} {kind}' for kind, count in tally.most_common())}")
    return int(any(tally[kind] for kind in FAULTS) or not tally["right"])


if __name__ == "__main__":
    sys.exit(main())
