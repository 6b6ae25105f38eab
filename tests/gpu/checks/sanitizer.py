"""A seeded sample of the tests and of the cases, under compute-sanitizer."""

import random
import shutil
from dataclasses import dataclass, replace

from .kernels import list_tests
from .processes import Command, Ending, run_all
from .report import Result, Verdict, result_of
from .testbed import TOOLKIT, Testbed

SAMPLE_SIZE = 32
# Reductions are the kernels whose threads share memory.
SHARES_MEMORY = "Reduc"
FLAGS = (
    "--error-exitcode=99",
    "--print-limit=5",
    # A case may run wholly on the host.
    "--require-cuda-init=no",
    # Pirogue checks its own calls, and some are meant to fail, as when memory runs out.
    "--report-api-errors=no",
)


@dataclass(frozen=True)
class Job:
    tool: str
    kind: str
    name: str
    command: Command

    def under(self, sanitizer: str) -> Command:
        return replace(self.command, words=[sanitizer, f"--tool={self.tool}", *FLAGS, *self.command.words])

    def result(self, ending: Ending) -> Result:
        row = f"sanitizer: {self.tool} of {self.kind}"
        if "[  SKIPPED ]" in ending.output:
            return Result(row, self.name, Verdict.FAILED, str(ending))
        return result_of(row, self.name, ending)


def sample(names: list[str]) -> list[str]:
    return random.Random(0).sample(names, min(SAMPLE_SIZE, len(names)))


def test_jobs(testbed: Testbed, tests: list[str]) -> list[Job]:
    chosen = {"memcheck": sample(tests), "racecheck": [test for test in tests if SHARES_MEMORY in test]}
    return [
        Job(tool, "tests", test, testbed.gpu_tests(f"--gtest_filter={test}"))
        for tool in chosen
        for test in chosen[tool]
    ]


def case_jobs(testbed: Testbed) -> list[Job]:
    if not (corpus := testbed.corpus):
        return []
    jobs = []
    for case in sample(corpus.cases):
        folder = corpus.folder / case
        calls = sorted(folder.glob("*.in.npz"), key=lambda path: int(path.name.split(".")[0]))
        model = next((path for path in (folder / "model.pdmodel", folder / "model.json") if path.exists()), folder)
        jobs.append(Job("memcheck", "cases", case, testbed.pirogue("run", model, *calls)))
    return jobs


def check(testbed: Testbed, deadline: float) -> list[Result]:
    if not (sanitizer := shutil.which("compute-sanitizer") or shutil.which(TOOLKIT / "bin/compute-sanitizer")):
        return [Result("sanitizer", "all", Verdict.NOT_RUN, "compute-sanitizer is not installed")]
    if not (tests := list_tests(testbed.gpu_tests, deadline)):
        return [Result("sanitizer", "all", Verdict.NO_TIME)]
    jobs = test_jobs(testbed, tests) + case_jobs(testbed)
    # Mixed, so that each kind gets some of the time.
    random.Random(0).shuffle(jobs)
    endings = run_all([job.under(str(sanitizer)) for job in jobs], deadline)
    results = sorted(map(Job.result, jobs, endings), key=lambda result: result.row)
    if not testbed.corpus:
        results.append(Result("sanitizer: memcheck of cases", "all", Verdict.NOT_RUN, "the bundle has no cases"))
    return results
