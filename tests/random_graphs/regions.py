"""Chains of steps, and the branches and loops that hold them."""

import numpy as np
from onnx import TensorProto, helper

from . import elementwise, layers, movement, transformers
from .graph import CALLS, Value, require, shape_of

SCALAR = shape_of()
MOST_DEPTH = 2


def chain(g, x, length, accepts=lambda _: True):
    """Each step's result is one that `accepts` takes. A step gets several tries, or the simplest would prevail."""
    for _ in range(length):
        result = None
        while result is None:
            (step,) = g.random.choices(list(STEPS), list(STEPS.values()))
            result = next(filter(None, (g.attempt(step, x, accepts) for _ in range(4))), None)
        g.in_scope.append(x)
        if g.chance(0.1):
            g.expose(x)
        x = result
    return x


def same_shaped(g, x):
    return chain(g, x, g.pick(1, 1, 2), lambda y: y.has_shape(x.shape))


def subgraph(g, nodes, inputs, results):
    """ONNX wants each result to be made inside."""
    outputs = [g.op("Identity", result).name for result in results]
    return helper.make_graph(nodes, g.name("region"), inputs, [*map(helper.make_empty_tensor_value_info, outputs)])


def branch(g, x):
    """The two sides may give different sizes if the condition is fed, so that it is known which runs."""
    require(g.depth < MOST_DEPTH)
    taken = [g.chance(0.6) for _ in range(CALLS)]
    source = g.pick("fed", "fed", "fed", "constant", "data", "size")
    if source == "data":
        condition = g.op("Greater", g.op("ReduceSum", x, keepdims=0, shape=SCALAR), 0.5)
    elif source == "size":
        condition = g.op("Greater", movement.measured(g, x, movement.some_axis(g, x)), [g.pick(0, 1, 4)])
    else:
        condition = g.feed([np.array(each) for each in taken]) if source == "fed" else taken[0]
    with g.region() as nodes:
        first = chain(g, x, g.pick(1, 2), lambda y: y.rank == x.rank) if source == "fed" else same_shaped(g, x)
        then = subgraph(g, nodes, [], [first])
    with g.region() as nodes:
        otherwise = subgraph(g, nodes, [], [same_shaped(g, x) if g.chance(0.5) else x])
    return g.op("If", condition, then_branch=then, else_branch=otherwise, shape=np.where(taken, first.shape, x.shape))


def loop(g, x):
    """Its body changes its carry; or swaps two; or has an invariant part; or grows its carry; or has a scan output."""
    require(g.depth < MOST_DEPTH)
    kind = g.pick("carry", "carry", "carry", "swap", "invariant", "growth", "scan")
    # The shape of a scan output after no trips is not defined.
    trips = np.array([g.pick(int(kind == "scan"), 1, 2, 3, 5) for _ in range(CALLS)])
    if g.chance(0.4):
        trips[:] = trips[0]
    count = int(trips[0]) if len(set(trips)) == 1 else g.feed([np.array(each) for each in trips])
    trip, goes_on, carry = Value(g.name("trip"), SCALAR), Value(g.name("on"), SCALAR), Value(g.name("carry"), x.shape)
    ports = [
        helper.make_tensor_value_info(trip.name, TensorProto.INT64, []),
        helper.make_tensor_value_info(goes_on.name, TensorProto.BOOL, []),
        helper.make_tensor_value_info(carry.name, TensorProto.FLOAT, [None] * x.rank),
    ]
    starts, shapes = [x], [x.shape]
    with g.region() as nodes:
        if kind == "carry":
            results = [same_shaped(g, carry)]
            if g.chance(0.2):
                goes_on = g.op("Less", trip, g.pick(0, 2))
        elif kind == "swap":
            other = Value(g.name("carry"), x.shape)
            ports.append(helper.make_tensor_value_info(other.name, TensorProto.FLOAT, [None] * x.rank))
            starts, shapes = [x, g.pick(x, g.input(x.shape))], [x.shape] * 2
            g.in_scope.append(other)
            results = [other, same_shaped(g, carry)]
        elif kind == "invariant":
            results = [g.op("Add", g.op("Mul", carry, 0.5), same_shaped(g, x))]
        elif kind == "growth":
            axis = movement.some_axis(g, x)
            last = g.op("Slice", carry, g.op("Neg", movement.measured(g, x, axis)), [movement.END], [axis])
            results = [g.op("Concat", carry, same_shaped(g, last), axis=axis)]
            shapes = [x.resized(axis, x.shape[axis] * (trips + 1))]
        else:
            require(0 < x.rank < 5)
            item = chain(g, carry, 1, lambda y: 0 < y.rank < 5)
            results = [g.op("Add", carry, g.op("Cast", trip, to=TensorProto.FLOAT)), item]
            shapes.append(shape_of(trips, *item.shape))
        body = subgraph(g, nodes, ports, [goes_on, *results])
    return g.results("Loop", count, True, *starts, body=body, shapes=shapes)[-1]


STEPS = elementwise.STEPS | layers.STEPS | transformers.STEPS | movement.STEPS | {branch: 11, loop: 11}
