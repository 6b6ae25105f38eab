"""ONNX Runtime in f32 with its optimiser off, and `onnx.reference` in f64. Each gives a list of outputs for a call."""

import itertools
import warnings

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, parser

from .case import copy_of, graphs_in
from .reference import mended_evaluator

# A hundred units of f32's last place, which covers long sums in any order.
NUDGE = 1e-5
NUDGED_RUNS = 48
# A result near 0 has the error of one of this size: where a formula adds to 1 or subtracts from it, and in underflow.
FLOORS = {
    **dict.fromkeys(["Elu", "Gelu", "GRU", "LogSoftmax", "LSTM", "Mish", "Selu", "Sigmoid", "Softplus"], 0.1),
    **dict.fromkeys(["Exp", "Softmax"], 1e-33),
}
# These give one of their operands' elements, or an exact function of it.
EXACT_OPS = {
    *("Abs", "Cast", "Ceil", "Clip", "Floor", "Max", "Min", "Neg", "Relu", "Round", "Sign", "Where"),
    *("Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual", "BitwiseXor", "Mod"),
    *("GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", "If", "Loop", "NonZero", "Range", "Shape"),
    *("Compress", "Concat", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice", "Split"),
    *("DepthToSpace", "GatherElements", "ScatterND", "Squeeze", "Tile", "Transpose", "Trilu", "Unsqueeze"),
}


def rewritten(model, replace):
    """`replace` gives the nodes that stand for one."""
    model = copy_of(model)
    for graph in graphs_in(model.graph):
        nodes = [new for node in graph.node for new in replace(node)]
        graph.ClearField("node")
        graph.node.extend(nodes)
    return model


def rewired(node, first_input, output):
    new = helper.make_node(node.op_type, [first_input, *node.input[1:]], [output])
    new.attribute.extend(node.attribute)
    return new


def number(name, value):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.float32(value)))


def passing_nan(node):
    """ONNX does not say what the largest of some numbers and a NaN is. In Pirogue it is NaN, as in PyTorch."""
    if node.op_type not in ("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"):
        return [node]
    x, y = node.input[0], node.output[0]
    mark = -1 if node.op_type == "ReduceMin" else 1
    return [
        *(number(f"{y}.{name}", value) for name, value in {"zero": 0, "mark": mark, "nan": np.nan}.items()),
        helper.make_node("IsNaN", [x], [f"{y}.is_nan"]),
        helper.make_node("Where", [f"{y}.is_nan", f"{y}.mark", f"{y}.zero"], [f"{y}.marks"]),
        helper.make_node("Where", [f"{y}.is_nan", f"{y}.zero", x], [f"{y}.numbers"]),
        rewired(node, f"{y}.marks", f"{y}.marked"),
        rewired(node, f"{y}.numbers", f"{y}.best"),
        helper.make_node("Equal", [f"{y}.marked", f"{y}.mark"], [f"{y}.has_nan"]),
        helper.make_node("Where", [f"{y}.has_nan", f"{y}.nan", f"{y}.best"], [y]),
    ]


def nudge(x, y, phase, floor=0.0):
    """y = x + (x + floor) * noise. Infinities and NaN stay, and so do integers, whose noise is cast to 0.

    A zero takes either sign. The noise is a sine of each element's place: ONNX Runtime lacks random ops at this opset.
    """
    text = f"""nudge () => () {{
        phase = Constant <value_int = {phase}> ()
        one = Constant <value_int = 1> ()
        size = Size(x)
        end = Add(phase, size)
        places = Range(phase, end, one)
        turns = Cast <to = {TensorProto.FLOAT}> (places)
        angles = Mul(turns, frequency)
        sines = Sin(angles)
        amplitude = Constant <value_float = {NUDGE}> ()
        row = Mul(sines, amplitude)
        shape = Shape(x)
        noise = Reshape <allowzero = 1> (row, shape)
        own_noise = CastLike(noise, x)
        own_one = CastLike(one, x)
        factor = Add(own_one, own_noise)
        zero = Sub(own_one, own_one)
        is_zero = Equal(x, zero)
        floor = Constant <value_float = {floor}> ()
        own_floor = CastLike(floor, x)
        least = Mul(own_floor, own_noise)
        product = Mul(x, factor)
        sum = Add(product, least)
        y = Where(is_zero, least, sum)
    }}"""
    nodes, outer = parser.parse_graph(text).node, {"x": x, "y": y, "frequency": "frequency"}
    for names in (names for node in nodes for names in (node.input, node.output)):
        names[:] = [outer.get(name, f"{y}.{name}") for name in names]
    return nodes


def with_nudges(model):
    """Each op that rounds gets an error in its first operand and in its result. The input `frequency` picks them."""
    phases = itertools.count(1)

    def nudged(node):
        if node.op_type in EXACT_OPS:
            return [node]
        y = node.output[0]
        before = nudge(node.input[0], f"{y}.in", next(phases))
        after = nudge(f"{y}.out", y, next(phases), FLOORS.get(node.op_type, 0.0))
        if node.op_type == "Resize" and helper.get_node_attr_value(node, "mode") == b"linear":
            # An infinity may become NaN, since a neighbour of weight 0 may be read or skipped.
            gap = helper.make_node("Sub", [f"{y}.raw", f"{y}.raw"], [f"{y}.gap"])
            spoilt = helper.make_node("Add", [f"{y}.raw", f"{y}.gap"], [f"{y}.out"])
            return [*before, rewired(node, f"{y}.in", f"{y}.raw"), gap, spoilt, *after]
        return [*before, rewired(node, f"{y}.in", f"{y}.out"), *after]

    model = rewritten(model, nudged)
    model.graph.input.append(helper.make_tensor_value_info("frequency", TensorProto.FLOAT, []))
    return model


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Its planner would reuse a buffer wherever two sizes have one name, though one of them may be broadcast.
    options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(rewritten(model, passing_nan).SerializeToString(), options)


def runtime_answers(model, calls):
    """With None for a call that it refuses, as it does many on empty tensors."""
    loaded = session(model)

    def answer(call):
        try:
            return loaded.run(None, call)
        except Exception:  # Its errors have no base class of their own.
            return None

    return [answer(call) for call in calls]


def nudged_answers(model, call):
    """What other roundings could give."""
    loaded = session(with_nudges(model))
    frequencies = np.random.default_rng(0).uniform(1, 100, NUDGED_RUNS)
    return [loaded.run(None, call | {"frequency": np.array(each, np.float32)}) for each in frequencies]


def widened(array):
    return array.astype(np.float64) if array.dtype == np.float32 else array


def reference_answer(model, call):
    model = rewritten(model, passing_nan)
    nodes = [node for graph in graphs_in(model.graph) for node in graph.node]
    for node in nodes:
        if node.op_type == "GroupNormalization":
            node.attribute.append(helper.make_attribute("stash_type", TensorProto.DOUBLE))
    attributes = [each for node in nodes for each in node.attribute]
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE
    for tensor in [*model.graph.initializer, *(each.t for each in attributes if each.HasField("t"))]:
        tensor.CopyFrom(numpy_helper.from_array(widened(numpy_helper.to_array(tensor)), tensor.name))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        answer = mended_evaluator(model).run(None, {name: widened(array) for name, array in call.items()})
    return [np.asarray(output) for output in answer]
