"""The GoogleTest tests, which compare every CUDA kernel with `reference`."""

import re
from collections.abc import Callable, Iterator

from .processes import CORES, Command, Ending, run, run_all
from .report import Result, Verdict, result_of
from .testbed import Testbed

# A test program, given its flags and variables.
Program = Callable[..., Command]

# More shards than cores, so that a crash takes few tests with it.
SHARDS = 3 * CORES
START = re.compile(r"^\[ RUN      \] (\S+)\n", re.MULTILINE)
END = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ")


def list_tests(program: Program, deadline: float) -> list[str] | None:
    """Their full names, or None if there was no time."""
    listing = run(program("--gtest_list_tests"), deadline)
    if listing.status is None:
        return None
    suites = re.findall(r"^(\S+\.)(?: .*)?\n((?:  .*\n)+)", listing.output, re.MULTILINE)
    tests = [suite + line.split()[0] for suite, lines in suites for line in lines.splitlines()]
    if listing.status or not tests:
        raise RuntimeError(f"cannot list the tests: {listing}")
    return [test for test in tests if "DISABLED_" not in test]


def started_tests(row: str, shard: Ending) -> Iterator[Result]:
    """With a GPU at hand, a test that skips itself has failed."""
    _, *pieces = START.split(shard.output)
    for test, log in zip(pieces[::2], pieces[1::2], strict=True):
        if not (end := END.search(log)):
            verdict = Verdict.NO_TIME if shard.status is None else Verdict.FAILED
            yield Result(row, test, verdict, f"{log}{shard.errors}it ended the process, with status {shard.status}")
        elif end[1] == "OK":
            yield Result(row, test, Verdict.PASSED)
        else:
            yield Result(row, test, Verdict.FAILED, log[: end.start()] + end[1].lower())


def results_of_shard(row: str, tests: list[str], shard: Ending) -> list[Result]:
    started = {result.name: result for result in started_tests(row, shard)}
    unreached = Verdict.NO_TIME if shard.status is None else Verdict.NOT_RUN
    results = [started.get(test) or Result(row, test, unreached, "its process ended before it") for test in tests]
    if shard.status and all(result.verdict is Verdict.PASSED for result in started.values()):
        results.append(result_of(row, f"the process of {tests[0]}, outside its tests", shard))
    return results


def run_tests(row: str, program: Program, deadline: float) -> list[Result]:
    if not (tests := list_tests(program, deadline)):
        return [Result(row, "all", Verdict.NO_TIME)]
    count = min(SHARDS, len(tests))
    commands = [program(GTEST_TOTAL_SHARDS=str(count), GTEST_SHARD_INDEX=str(i)) for i in range(count)]
    shards = run_all(commands, deadline)
    # GoogleTest deals the tests out in turn.
    return [result for i, shard in enumerate(shards) for result in results_of_shard(row, tests[i::count], shard)]


def check(testbed: Testbed, deadline: float) -> list[Result]:
    return run_tests("kernels", testbed.gpu_tests, deadline)
