"""Decides whether Pirogue is wrong on a case.

An answer that is close to ONNX Runtime's is right. One that is not is wrong only at elements which are *settled*: there
`onnx.reference` in f64 agrees with ONNX Runtime, and so do runs in which every op's rounding is nudged at random. The
spread of those runs widens the tolerance, so a cancellation or a step that rounding may cross raises no alarm.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pirogue

from . import oracles
from .worker import Died, Worker

RTOL = 1e-4
SPREADS = 4
FAULTS = ("crashed", "refused", "wrong")


@dataclass(frozen=True)
class Verdict:
    kind: str
    """One of `FAULTS`; "right"; or "undecided", if an oracle that was needed gave no answer."""
    detail: str = ""


def pirogue_answers(case):
    return answers_of(pirogue.load_bytes(case.model.SerializeToString(), threads=case.threads), case)


def compiled_answers(case):
    with tempfile.TemporaryDirectory() as folder:
        source, file = Path(folder, "model.onnx"), Path(folder, "model.pirx")
        source.write_bytes(case.model.SerializeToString())
        pirogue.compile(source, file)
        return answers_of(pirogue.load_compiled(file, threads=case.threads), case)


def answers_of(model, case):
    """With the message in the place of a call that fails."""

    def answer(call):
        try:
            return model.run(call)
        except pirogue.Error as error:
            return str(error)

    return [answer(call) for call in case.calls]


def distance(a, b):
    """0 between two NaNs or equal infinities, and infinite between one of those and anything else."""
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.where(np.isnan(gap), np.inf, gap if a.dtype.kind == "f" else np.maximum(gap, 1)))


def plain_tolerance(expected):
    """Relative to each element and to a typical one. That is the median, so that an outlier hides no error."""
    if expected.dtype.kind != "f":
        return np.zeros(expected.shape)
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0).astype(np.float64)
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 0
    return RTOL * (sizes + typical) + 1e-30


def difference(found, expected, others=()):
    """How `found` is wrong, or None. `others` are answers that are as good as `expected`."""
    if any(other.shape != expected.shape for other in others):
        return None
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"is {found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    plain = plain_tolerance(expected)
    spread = np.max([np.zeros(expected.shape), *(distance(expected, other) for other in others)], axis=0)
    # Where not even the first digit is known, nothing is: not whether it is finite either.
    is_settled = spread <= plain + np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0) / 2
    is_wrong = is_settled & (distance(expected, found) > plain + SPREADS * np.where(is_settled, spread, 0))
    if not is_wrong.any():
        return None
    at = tuple(np.argwhere(is_wrong)[0].tolist())
    return f"has {found[at]!s} for {expected[at]!s} at {list(at)}; {is_wrong.sum()} of {is_wrong.size} are wrong"


def tamed(call):
    """With large numbers for infinities. Whether a sum of those is NaN depends on how it is grouped, which is free."""
    return {name: np.asarray(np.nan_to_num(x, nan=np.nan, posinf=1e25, neginf=-1e25)) for name, x in call.items()}


class Judge:
    def __init__(self, subject=pirogue_answers):
        self.subject, self.subject_worker, self.oracle = subject, Worker(), Worker()

    def __call__(self, case):
        try:
            found = self.subject_worker(self.subject, case)
        except Died as death:
            return Verdict("crashed", str(death))
        except RuntimeError as error:
            found = [str(error)] * len(case.calls)
        try:
            expected = self.oracle(oracles.runtime_answers, case.model, case.calls)
        except (Died, RuntimeError) as error:
            return Verdict("undecided", f"ONNX Runtime: {error}")
        verdicts = [
            self._judge_call(case, number, found[number], expected[number])
            for number in range(len(case.calls))
            if expected[number] is not None
        ]
        order = (*FAULTS, "undecided", "right")
        unanswered = Verdict("undecided", "ONNX Runtime refuses every call")
        return min(verdicts, key=lambda verdict: order.index(verdict.kind), default=unanswered)

    def _judge_call(self, case, number, found, expected):
        is_refused, call = isinstance(found, str), case.calls[number]
        if not is_refused and not any(map(difference, found, expected)):
            return Verdict("right")
        try:
            if is_refused:
                self.oracle(oracles.reference_answer, case.model, call)
                return Verdict("refused", f"call {number}: {found}")
            others = self.oracle(oracles.nudged_answers, case.model, call)
            # The reference is slow, so it is asked last.
            if self._differences(case, found, expected, others):
                others += [self._tamed_answer(case, call, expected)]
                others += [self.oracle(oracles.reference_answer, case.model, call)]
        except (Died, RuntimeError) as error:
            return Verdict("undecided", f"call {number}: {found if is_refused else 'differs'}; an oracle says {error}")
        problems = self._differences(case, found, expected, others)
        return Verdict("wrong", f"call {number}: {problems[0]}") if problems else Verdict("right")

    def _tamed_answer(self, case, call, expected):
        (answer,) = self.oracle(oracles.runtime_answers, case.model, [tamed(call)])
        if answer is None:
            raise RuntimeError("that it refuses the call without its infinities")
        return [
            np.where(np.isinf(wanted), wanted, output) if output.shape == wanted.shape else output
            for output, wanted in zip(answer, expected, strict=True)
        ]

    @staticmethod
    def _differences(case, found, expected, others):
        names = [output.name for output in case.model.graph.output]
        outputs = zip(names, found, expected, zip(*others, strict=True), strict=True)
        return [f"{name} {problem}" for name, *arrays in outputs if (problem := difference(*arrays))]
