"""Steps that keep the shape: what layers take as their tails, and what is fused."""

import math

import numpy as np
from onnx import TensorProto, helper

from . import data
from .graph import require, shape_of


def either_way(g, kind, x, other):
    return g.op(kind, *g.pick((x, other), (other, x)), shape=x.shape)


def per_channel(g, x):
    """The shape of a constant along the channels of an image, or along the last axis."""
    require(x.rank > 0)
    axis = 1 if x.rank > 3 or (x.rank == 3 and g.chance(0.4)) else x.rank - 1
    return (x.size(axis), *[1] * (x.rank - 1 - axis))


def partner(g, x):
    """Something that broadcasts to `x`."""
    earlier = [value for value in g.in_scope if value.has_shape(x.shape)]
    match g.pick("number", "channels", "earlier", "input", "thin input"):
        case "number":
            return g.pick(0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -0.1, 1e-3, 255.0)
        case "channels":
            return g.weights(*per_channel(g, x))
        case "earlier" if earlier:
            return g.pick(*earlier)
        case "thin input":
            sizes = [np.where([g.chance(0.2) for _ in row], 1, row) if g.chance(0.5) else 1 for row in x.shape]
            return g.input(shape_of(*sizes[g.random.randint(0, x.rank) :]))
    return g.input(x.shape)


def activation(g, x):
    match g.pick("Relu", "Relu", "Relu", "Clip", "Clip", "PRelu", "LeakyRelu", "HardSigmoid", "Gelu", "", "", ""):
        case "Clip":
            return g.op("Clip", x, *g.pick((0.0, 6.0), (-1.0, 1.0), (0.0,), (None, 0.5), (1.0, -1.0)))
        case "PRelu":
            return g.op("PRelu", x, g.weights(*per_channel(g, x)) if g.chance(0.7) else g.pick(0.25, 0.0, -2.0))
        case "LeakyRelu":
            return g.op("LeakyRelu", x, alpha=g.pick(0.1, 0.0, 2.0))
        case "HardSigmoid":
            return g.op("HardSigmoid", x, alpha=g.pick(0.2, 1 / 6, -0.5))
        case "Gelu":
            return g.op("Gelu", x, approximate=g.pick("none", "tanh"))
        case "Relu":
            return g.op("Relu", x)
    return g.op(g.pick("Sigmoid", "Tanh", "HardSwish", "Elu", "Selu", "Softplus", "Softsign", "Mish", "Erf"), x)


def spelt_activation(g, x):
    """As exporters write them. A few have another constant, and must not be taken for the usual one."""

    def about(number):
        return number if g.chance(0.93) else number * 1.05

    def times(a, b):
        return either_way(g, "Mul", a, b)

    match g.pick("gated", "hard swish", "erf", "tanh"):
        case "gated":
            return times(x, g.op(g.pick("Sigmoid", "HardSigmoid"), x))
        case "hard swish":
            ramp = g.op("Clip", either_way(g, "Add", x, about(3.0)), 0.0, about(6.0))
            return g.op("Div", times(x, ramp), 6.0) if g.chance(0.5) else times(x, g.op("Mul", ramp, about(1 / 6)))
        case "erf":
            curve = g.op("Erf", g.op("Div", x, about(math.sqrt(2))))
        case _:
            cube = g.op("Pow", x, 3.0) if g.chance(0.5) else times(times(x, x), x)
            curve = g.op("Tanh", times(either_way(g, "Add", x, times(cube, about(0.044715))), math.sqrt(2 / math.pi)))
    gate = either_way(g, "Add", curve, about(1.0))
    return times(times(x, gate), about(0.5)) if g.chance(0.5) else times(times(x, about(0.5)), gate)


def arithmetic(g, x):
    return either_way(g, g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min"), x, partner(g, x))


def function(g, x):
    if g.chance(0.3):
        return g.op("Pow", x, g.pick(2.0, 3.0, 0.5, -1.0, 1.0, 0.0, -0.5, 5.0))
    kind = g.pick("Abs", "Neg", "Exp", "Sqrt", "Log", "Reciprocal", "Sin", "Cos")
    return g.op(kind, g.op("Abs", x) if kind in ("Sqrt", "Log") and g.chance(0.7) else x)


def scales(g, x):
    """What `fold-scales` puts into the weights before it."""
    if x.rank > 1 and g.chance(0.4):
        scale, bias, mean, spread = (data.weights(g, (x.size(1),), 1) for _ in range(4))
        return g.op("BatchNormalization", x, scale, bias, mean, spread**2 + g.pick(0.0, 0.5), epsilon=1e-3)
    if g.chance(0.15):
        factor = g.pick(1e20, 1e-20)
        return g.op("Mul", g.op("Mul", x, factor), g.pick(1 / factor, 1e-10, 1e10))
    for _ in range(g.pick(1, 2, 3)):
        amount = data.weights(g, per_channel(g, x), 1) if g.chance(0.7) else g.pick(0.0, -2.0, 0.125, 0.3)
        x = either_way(g, g.pick("Mul", "Mul", "Add"), x, amount)
    return x


def jump(g, x):
    """Discontinuous ops, which make much of an error in a value that should be exact."""
    match g.pick("round", "choose", "choose", "clean"):
        case "round":
            return g.op(g.pick("Floor", "Ceil", "Round", "Sign"), x)
        case "clean":
            return g.op("Where", g.op(g.pick("IsNaN", "IsInf"), x), 0.0, x)
    test = g.op(g.pick("Greater", "Less", "GreaterOrEqual", "LessOrEqual"), x, 0.0 if g.chance(0.6) else partner(g, x))
    return g.op("Cast", test, to=TensorProto.FLOAT) if g.chance(0.4) else g.op("Where", test, x, partner(g, x))


def integer_arithmetic(g, x):
    """Beside `x`, since a cast of NaN or of a float that is out of range has no defined result."""
    dtype = g.pick(np.int32, np.int32, np.int64, np.int64, np.uint8, np.int8)

    def fed():
        return g.input(x.shape, lambda _, shape: data.integers(g, shape, dtype))

    n = fed()
    for _ in range(g.pick(1, 2, 3)):
        match g.pick("Add", "Sub", "Mul", "Max", "Min", "BitwiseXor", "Div", "Mod", "Abs", "Cast"):
            case "Div" | "Mod" as kind:
                n = g.op(kind, n, dtype(g.pick(1, 2, 3, 7) * (1 if dtype == np.uint8 else g.pick(1, -2))))
            case "Abs":
                n = g.op("Abs", n)
            case "Cast":
                dtype = g.pick(np.int32, np.int64, np.uint8, np.int8)
                n = g.op("Cast", n, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
            case kind:
                n = either_way(g, kind, n, fed() if g.chance(0.5) else dtype(g.pick(0, 1, 3, 100)))
    g.expose(n)
    return g.op(g.pick("Add", "Mul"), x, g.op("Cast", n, to=TensorProto.FLOAT))


TAILS = {activation: 6, spelt_activation: 3, arithmetic: 5, scales: 4, function: 1, jump: 2}
STEPS = TAILS | {integer_arithmetic: 2}


def with_tail(g, x):
    """Now and then it is longer than a kernel takes."""
    for _ in range(g.pick(0, 0, 1, 1, 1, 2, 2, 3, 7)):
        x = g.attempt(g.random.choices(list(TAILS), list(TAILS.values()))[0], x) or x
    return x
