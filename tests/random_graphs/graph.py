"""Builds an ONNX graph, and follows the shape that each value has in each call."""

import itertools
import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from . import data

CALLS = 3
OPSET, IR_VERSION = 23, 11
MOST_ELEMENTS = 60_000


class Unfit(Exception):
    """A step does not suit the value that it was given."""


def require(condition):
    if not condition:
        raise Unfit


def shape_of(*sizes):
    """A row for each axis, and a column for each call. A size is a number, or such a row."""
    shape = np.empty((len(sizes), CALLS), np.int64)
    for axis, size in enumerate(sizes):
        shape[axis] = size
    return shape


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    shape: np.ndarray

    @property
    def rank(self):
        return len(self.shape)

    def is_fixed(self, axis):
        return len(set(self.shape[axis])) == 1

    def size(self, axis):
        """For a step that needs weights of that size."""
        require(-self.rank <= axis < self.rank and self.is_fixed(axis) and self.shape[axis, 0] > 0)
        return int(self.shape[axis, 0])

    def resized(self, axis, size):
        shape = self.shape.copy()
        shape[axis] = size
        return shape

    def has_shape(self, shape):
        return np.array_equal(self.shape, shape)


class Graph:
    def __init__(self, seed):
        self.random, self.noise = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers = [], [], []
        self.calls = [{} for _ in range(CALLS)]
        self.in_scope, self.outputs = [], []
        """Floats that a later step may read again; and values to return beside the last."""
        self.depth = 0
        self._numbers = itertools.count()
        self._symbols = {}

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem):
        return f"{stem.lower()}{next(self._numbers)}"

    def op(self, kind, *operands, shape=None, **attributes):
        """The result has the shape of the first operand that is a `Value`, unless `shape` is given."""
        if shape is None:
            shape = next(operand.shape for operand in operands if isinstance(operand, Value))
        return self.results(kind, *operands, shapes=[shape], **attributes)[0]

    def results(self, kind, *operands, shapes, **attributes):
        require(all(shape.prod(axis=0).max() <= MOST_ELEMENTS for shape in shapes))
        results = [Value(self.name(kind), shape) for shape in shapes]
        names = [self._operand(operand) for operand in operands]
        self.nodes.append(helper.make_node(kind, names, [result.name for result in results], **attributes))
        return results

    def _operand(self, operand):
        """Python's floats are f32, and its integers int64."""
        if operand is None or isinstance(operand, Value):
            return operand.name if operand else ""
        array = np.asarray(operand)
        name = self.name("c")
        self.initializers.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype == np.float64 else array, name)
        )
        return name

    def feed(self, arrays):
        """An input that is one of these in each call. Now and then, a size is left open though it does not change."""
        value = Value(self.name("x"), np.array([array.shape for array in arrays], np.int64).T.reshape(-1, CALLS))
        sizes = [
            int(row[0]) if value.is_fixed(axis) and self.chance(0.9) else self._symbol(row)
            for axis, row in enumerate(value.shape)
        ]
        self.inputs.append(
            helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(arrays[0].dtype), sizes)
        )
        for call, array in zip(self.calls, arrays, strict=True):
            call[value.name] = array
        return value

    def _symbol(self, row):
        return self._symbols.setdefault(tuple(row), f"n{len(self._symbols)}")

    def input(self, shape, make=data.activations):
        require(shape.prod(axis=0).max() <= MOST_ELEMENTS)
        return self.feed([np.asarray(make(self, tuple(sizes))) for sizes in shape.T])

    def weights(self, *sizes, terms=1):
        """Mostly constant, since only those are folded and packed. `terms` of them meet in each sum."""
        require(math.prod(sizes) <= 4 * MOST_ELEMENTS)
        if self.chance(0.12):
            return self.input(shape_of(*sizes), lambda _, shape: data.weights(self, shape, terms))
        return data.weights(self, sizes, terms)

    def expose(self, value):
        """Makes an output of a value, unless it lies in a region."""
        if self.depth == 0:
            self.outputs.append(value)

    @contextmanager
    def region(self):
        """Gives the list that takes the nodes of a subgraph."""
        outer = self.nodes, self.in_scope
        self.nodes, self.in_scope, self.depth = [], [*self.in_scope], self.depth + 1
        try:
            yield self.nodes
        finally:
            (self.nodes, self.in_scope), self.depth = outer, self.depth - 1

    def attempt(self, step, x, accepts=lambda _: True):
        """What `step` makes of `x`; or None, with the graph as it was."""
        lists = self.nodes, self.inputs, self.initializers, self.in_scope, self.outputs
        lengths = [len(each) for each in lists]
        try:
            result = step(self, x)
            require(accepts(result))
        except Unfit:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
            return None
        return result

    def model(self, last):
        names = dict.fromkeys(value.name for value in [last, *self.outputs])
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "random", self.inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
