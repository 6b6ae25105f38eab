"""Races Pirogue against its peers, and prints its time as a share of the best peer's."""

import argparse
import statistics
from pathlib import Path

from benchmarks.race import LIMITED_PEER, Results, Rules, race, race_itself
from benchmarks.workloads import ALL_FIGURES, Contrast, Figure, Workload, all_contrasts, all_workloads


def print_row(name: str, results: Results) -> dict[Figure, float]:
    """Gives the ratios."""
    ratios = {}
    for figure, bests in results.items():
        first, *others = bests.values()
        ratios[figure] = first / min(others)
        each = ", ".join(f"{who}: {best:.3f}" for who, best in bests.items())
        print(f"{name:<20}{figure.name:<7}{ratios[figure]:6.2f}   {each}", flush=True)
    return ratios


def print_summary(models: dict[str, dict[Figure, float]]) -> None:
    print(f"\nOver {len(models)} f32 models:\n{'figure':<8}{'geometric mean':>14}{'worst':>8}")
    for figure in ALL_FIGURES:
        worst, name = max((ratios[figure], name) for name, ratios in models.items())
        mean = statistics.geometric_mean(ratios[figure] for ratios in models.values())
        print(f"{figure.name:<8}{mean:14.2f}{worst:8.2f}   {name}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="by default, all")
    parser.add_argument("--pirogue", type=Path, default="build/bin/pirogue")
    parser.add_argument("--packages", type=Path, default="build/deps", help="where the published models are")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=7, help="for each contestant; its best counts")
    parser.add_argument("--seconds", type=float, default=0.7, help="the length of a turn")
    parser.add_argument("--avx2", action="store_true", help="limit Pirogue and OpenVINO to AVX2, and race them alone")
    parser.add_argument("--models", action="store_true", help="take only the rows that have all four figures")
    options = parser.parse_args()
    if options.turns < 1:
        parser.error("--turns must be at least 1")

    rows: list[Workload | Contrast] = [*all_workloads(options.packages), *all_contrasts(options.packages)]
    if options.avx2:
        rows = [row for row in rows if isinstance(row, Workload) and LIMITED_PEER in row.peers]
    if options.models:
        rows = [row for row in rows if row.figures == ALL_FIGURES]
    workloads = {row.name: row for row in rows}
    if unknown := set(options.names) - set(workloads):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}; there are {', '.join(workloads)}")
    rules = Rules(options.pirogue, options.threads, options.turns, options.seconds, options.avx2)
    method = f"in the best of {rules.turns} turns on {rules.threads} threads"
    print(f"{'workload':<20}{'figure':<7}{'ratio':>6}   ms, or MB of memory, {method}")
    models = {}
    for name in options.names or workloads:
        row = workloads[name]
        if row.write:
            row.write(row.model)
        ratios = print_row(name, race(row, rules) if isinstance(row, Workload) else race_itself(row, rules))
        if isinstance(row, Workload) and row.figures == ALL_FIGURES and not row.is_quantised:
            models[name] = ratios
    if models:
        print_summary(models)


if __name__ == "__main__":
    main()
