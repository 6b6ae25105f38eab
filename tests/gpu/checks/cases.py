"""The corpus's cases, held to Paddle's answers by the corpus's own `check`."""

import random
import sys
from dataclasses import dataclass

from .corpus import Corpus
from .processes import Command, run_all
from .report import Result, Verdict, result_of
from .testbed import BUNDLE, Testbed

HALVED = [f"real/{name}" for name in ("ppocr-v4-rec", "ppocr-cls", "gesture-1.6", "mtcnn-onet", "slanet-plus")]
# The cases and the relative error of each half type, as .ci/corpus has them for the CPU.
HALF_RUNS = {"f16": ([*HALVED, "real/ppocr-v4-det"], 0.03), "bf16": (HALVED, 0.1)}


@dataclass(frozen=True)
class Run:
    case: str
    precision: str = "f32"
    relative_error: float | None = None

    @property
    def row(self) -> str:
        return f"cases: {self.case.split('/')[0]}" + ("" if self.precision == "f32" else f" in {self.precision}")

    def command(self, testbed: Testbed, corpus: Corpus) -> Command:
        flags = [f"--pirogue={BUNDLE}/bin/pirogue", f"--with=--device {testbed.device} --precision {self.precision}"]
        flags += [f"--relative={self.relative_error}"] if self.relative_error else []
        return Command(
            [sys.executable, corpus.folder / "check", corpus.folder / self.case, *flags], testbed.environment
        )


def check(testbed: Testbed, deadline: float) -> list[Result]:
    if not (corpus := testbed.corpus):
        return [Result("cases", "all", Verdict.NOT_RUN, "the bundle was made without the corpus")]
    runs = [Run(case) for case in corpus.cases + corpus.left_out]
    runs += [Run(case, half, error) for half, (cases, error) in HALF_RUNS.items() for case in cases]
    present = [run for run in runs if run.case in corpus.cases]
    # The real models are slowest, so they start first. The rest are mixed, so that lack of time spares no group whole.
    random.Random(0).shuffle(present)
    present.sort(key=lambda run: not run.case.startswith("real/"))
    # A `check` for each case, since one that is stopped says nothing of the cases that it had finished.
    endings = dict(zip(present, run_all([run.command(testbed, corpus) for run in present], deadline), strict=True))
    return [
        result_of(run.row, run.case, endings[run])
        if run in endings
        else Result(run.row, run.case, Verdict.NOT_RUN, "cases.tar.gz was not copied")
        for run in runs
    ]
