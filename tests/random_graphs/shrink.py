"""Makes a case smaller while it keeps its kind of fault."""

from contextlib import suppress
from dataclasses import replace

from onnx import helper

from . import oracles
from .case import copy_of, graphs_in, keep_only
from .worker import Died


def returning(case, name):
    model = copy_of(case.model)
    model.graph.ClearField("output")
    model.graph.output.append(helper.make_empty_tensor_value_info(name))
    return replace(case, model=model)


def feeding(case, name, arrays):
    """With an input in the place of a node."""
    model = copy_of(case.model)
    keep_only(model.graph.node, lambda node: name not in node.output)
    sizes = [each[0] if len(set(each)) == 1 else None for each in zip(*(array.shape for array in arrays), strict=True)]
    model.graph.input.append(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(arrays[0].dtype), sizes)
    )
    calls = [call | {name: array} for call, array in zip(case.calls, arrays, strict=True)]
    return replace(case, model=model, calls=calls)


def bypassing(case, name, operand):
    model = copy_of(case.model)
    (node,) = (node for graph in graphs_in(model.graph) for node in graph.node if name in node.output)
    node.CopyFrom(helper.make_node("Identity", [operand], [name]))
    return replace(case, model=model)


def smaller_cases(case, judge):
    """The boldest first."""
    graph = case.model.graph
    if len(case.calls) > 1:
        yield from (replace(case, calls=[call]) for call in case.calls)
    outputs = [output.name for output in graph.output]
    yield from (returning(case, name) for node in graph.node for name in node.output if [name] != outputs)
    for node in reversed(graph.node):
        if len(node.output) == 1 and (name := node.output[0]) not in outputs:
            with suppress(Died, RuntimeError):
                answers = judge.oracle(oracles.runtime_answers, returning(case, name).model, case.calls)
                if all(answers):
                    yield feeding(case, name, [array for (array,) in answers])
    for node in (node for each in graphs_in(graph) for node in each.node):
        if len(node.output) == 1 and node.op_type != "Identity":
            yield from (bypassing(case, node.output[0], operand) for operand in node.input[:2] if operand)


def shrink(case, verdict, judge):
    """Gives the smaller case, and the verdict on it."""
    while True:
        for candidate in smaller_cases(case, judge):
            if (found := judge(smaller := candidate.pruned())).kind == verdict.kind:
                case, verdict = smaller, found
                break
        else:
            return case, verdict
