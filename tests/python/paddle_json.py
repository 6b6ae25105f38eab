"""Programs of one op, in Paddle 3's JSON."""

import json

import numpy as np

import pirogue

TYPES = {"bool": "bool", "int8": "i8", "uint8": "ui8", "int32": "i32", "int64": "i64"}
TYPES |= {"float16": "f16", "float32": "f32", "float64": "f64", "complex64": "c64", "complex128": "c128"}


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def attribute(value):
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [attribute(each) for each in value]}
    return {"#": "0.a_" + {bool: "bool", int: "i64", float: "f64", str: "str"}[type(value)], "D": value}


def program_of(name, inputs, results=None, is_static=False, **attributes):
    """One op on the inputs, whose sizes are left open. An input of None is left out, and `results` are dtypes."""

    def declared(dtype, shape):
        return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{TYPES[np.dtype(dtype).name]}"}, shape, "NCHW", [], 0]}

    def op(kind, operands, types, /, **attributes):
        return {
            "#": f"1.{kind}",
            "A": [{"N": key, "AT": attribute(value)} for key, value in attributes.items()],
            "I": [{"%": operand} for operand in operands],
            "O": [{"%": result, "TT": each} for result, each in types.items()],
        }

    given = {i: (key, x) for i, (key, x) in enumerate(inputs.items(), 1) if x is not None}
    ops = [
        op("data", [], {i: declared(x.dtype, list(x.shape) if is_static else [-1] * x.ndim)}, name=key)
        for i, (key, x) in given.items()
    ]
    types = {i: declared(dtype, [-1]) for i, dtype in enumerate(results or [given[1][1].dtype], 100)}
    ops.append(op(name, [i if i in given else 0 for i in range(1, len(inputs) + 1)], types, **attributes))
    ops += [op("fetch", [i], {i + 100: each}, name=f"y{i}", col=i) for i, each in types.items()]
    body = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    return json.dumps({"base_code": {"magic": "pir", "version": 4}, "program": body}).encode()


def as_pairs(x):
    return np.stack([x.real, x.imag], -1) if np.iscomplexobj(x) else x


def run_all(name, inputs, results=None, **attributes):
    model = pirogue.load_bytes(program_of(name, inputs, results, **attributes))
    return model.run({key: as_pairs(x) for key, x in inputs.items() if x is not None})


def run(name, inputs, result=None, **attributes):
    return run_all(name, inputs, result and [result], **attributes)[0]
