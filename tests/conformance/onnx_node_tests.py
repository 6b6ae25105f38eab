"""Runs the node tests that the installed `onnx` package generates, through `pirogue run`.

Those count that are deterministic, in the standard domain, and have plain tensors as inputs and outputs. Each must
pass, or be listed and be refused with a message that names one of its ops.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.backend.test.case.node import collect_testcases

from tests.conformance.refusals import Outcome, report

PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Case:
    name: str
    model: bytes
    ops: frozenset[str]
    inputs: Arrays
    outputs: Arrays
    rtol: float
    atol: float


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def counts(graph: onnx.GraphProto) -> bool:
    is_plain = all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in [*graph.input, *graph.output])
    return is_plain and not any(node.domain or node.op_type.startswith(RANDOM_OPS) for node in nodes_of(graph))


def drops_at_random(graph: onnx.GraphProto, inputs: Arrays) -> bool:
    dropouts = (node for node in graph.node if node.op_type == "Dropout" and len(node.input) == 3)
    return any(inputs[node.input[1]] > 0 and inputs[node.input[2]] for node in dropouts)


def named(ports: list[onnx.ValueInfoProto], values: list[object]) -> Arrays:
    arrays = (onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values)
    return {port.name: np.asarray(array) for port, array in zip(ports, arrays, strict=True)}


def cases(with_constants: bool) -> Iterator[Case]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        generated = collect_testcases(None)
    for test in generated:
        graph = test.model.graph
        if not counts(graph):
            continue
        for given, expected in test.data_sets:
            inputs, outputs = named(graph.input, given), named(graph.output, expected)
            if drops_at_random(graph, inputs):
                continue
            for name in list(inputs)[1:] if with_constants else []:
                graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(name), name))
            ops = frozenset(node.op_type for node in nodes_of(graph))
            tolerances = max(test.rtol, 1e-3), max(test.atol, 1e-5)
            yield Case(test.name, test.model.SerializeToString(), ops, inputs, outputs, *tolerances)


def difference(case: Case, found: Arrays) -> str | None:
    for name, wanted in case.outputs.items():
        got = found[name]
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
        is_close = got == wanted
        if wanted.dtype.kind == "f":
            is_close = np.isclose(got.astype(float), wanted.astype(float), case.rtol, case.atol, equal_nan=True)
        if not np.all(is_close):
            return f"{name} has {got[~is_close][:4]} for {wanted[~is_close][:4]}"
    return None


def run(pirogue: Path, case: Case) -> Outcome:
    with tempfile.TemporaryDirectory() as name:
        model, inputs, outputs = (Path(name) / file for file in ("model.onnx", "in.npz", "out.npz"))
        model.write_bytes(case.model)
        np.savez(inputs, allow_pickle=False, **case.inputs)
        command: list[str | Path] = [pirogue, "run", model, inputs, "-o", outputs, "--threads", "1"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        if done.returncode != 0:
            message = done.stderr.replace(name + "/", "").strip()
            is_refusal = done.returncode == 1 and re.search("not supported|unsupported ops", message)
            is_named = any(op in message for op in case.ops)
            if is_refusal and is_named:
                return Outcome("refused", message)
            return Outcome("failed", f"status {done.returncode}: {message}")
        with np.load(outputs) as found:
            problem = difference(case, dict(found))
    return Outcome("failed", problem) if problem else Outcome("passed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pirogue", type=Path, required=True)
    parser.add_argument("--only", metavar="REGEX", help="run only the tests with such names")
    parser.add_argument("--constants", action="store_true", help="make every input but the first a weight")
    arguments = parser.parse_args()
    chosen = [case for case in cases(arguments.constants) if re.search(arguments.only or "", case.name)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return report("onnx-node-tests", pool.map(lambda case: (case.name, run(arguments.pirogue, case)), chosen))


if __name__ == "__main__":
    sys.exit(main())
