"""The judge of `tests.random_graphs` must see each kind of fault, and no fault in another rounding."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from tests.random_graphs.case import Case
from tests.random_graphs.generate import generate
from tests.random_graphs.judge import Judge
from tests.random_graphs.shrink import shrink


def case_of(nodes, *x):
    text = f'<ir_version: 11, opset_import: ["": 23]> g (float[1,1,n] x) => (float[a,b,c] y) {{ {nodes} }}'
    return Case(onnx.parser.parse_model(text), [{"x": np.float32([[x]])}])


class Gives:
    def __init__(self, *y):
        self.y = np.float32([[y]])

    def __call__(self, _):
        return [[self.y]]


POOL = "<kernel_shape = [2], strides = [2], dilations = [1], pads = [0, 0]> (x)"


@pytest.mark.parametrize(
    ("nodes", "x", "y", "kind"),
    [
        ("y = Relu(x)", (np.nan, -1, 2), (np.nan, 0, 2.000001), "right"),
        ("y = Relu(x)", (np.nan, -1, 2), (0, 0, 2), "wrong"),
        ("y = Relu(x)", (np.nan, -1, 2), (np.nan, np.nan, 2), "wrong"),
        ("y = Relu(x)", (np.inf, -1, 2), (np.nan, 0, 2), "wrong"),
        ("y = Relu(x)", (1e9, 1, 2), (1e9, 1.01, 2), "wrong"),
        ("y = Relu(x)", (1, 2), (1, 2, 3), "wrong"),
        (f"y = MaxPool {POOL}", (1, np.nan, np.nan, 1, 2, 3), (np.nan, np.nan, 3), "right"),
        (f"y = MaxPool {POOL}", (1, np.nan, 2, 3), (1, 3), "wrong"),
        # Rounding may cross a step that a result lies on, but cannot make anything of exact zeros.
        ("s = Sqrt(x) y = Floor(s)", (4, 5), (1, 2), "right"),
        ("s = Sqrt(x) y = Floor(s)", (4, 5), (2, 1), "wrong"),
        (f"m = AveragePool {POOL} y = Sign(m)", (1, -1, 0, 0), (1, 0), "right"),
        (f"m = AveragePool {POOL} y = Sign(m)", (1, -1, 0, 0), (0, 1), "wrong"),
    ],
)
def test_the_judge_tells_faults_from_rounding(nodes, x, y, kind):
    assert Judge(Gives(*y))(case_of(nodes, *x)).kind == kind


def dies_on_tanh(case):
    if any(node.op_type == "Tanh" for node in case.model.graph.node):
        os.kill(os.getpid(), signal.SIGKILL)
    raise ValueError("not supported")


def test_a_crash_is_shrunk_to_its_op_and_the_run_goes_on():
    judge, case = Judge(dies_on_tanh), case_of("a = Abs(x) b = Tanh(a) y = Neg(b)", 1, 2)
    small, verdict = shrink(case, judge(case), judge)
    assert (verdict.kind, verdict.detail) == ("crashed", "SIGKILL")
    assert [node.op_type for node in small.model.graph.node] == ["Tanh"]
    assert judge(case_of("y = Abs(x)", 1)).kind == "refused"


def test_a_seed_gives_the_same_case_in_another_process():
    code = "from tests.random_graphs.generate import generate; print(*map(generate, range(20)))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert printed == " ".join(str(generate(seed)) for seed in range(20)) + "\n"
