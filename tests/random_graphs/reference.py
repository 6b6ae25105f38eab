"""`onnx.reference`, with other code for what it gets wrong. It could confirm no finding in a graph that has those."""

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from .case import graphs_in


def taps(kernel_shape, strides, dilations, sizes):
    """Each place in a window, with the slices that hold it for `sizes` windows."""
    for place in np.ndindex(*kernel_shape):
        axes = zip(np.multiply(place, dilations), sizes, strides, strict=True)
        yield place, (..., *(slice(first, first + size * step, step) for first, size, step in axes))


def window_elements(x, pad_value, overhang_value, kernel_shape, strides, dilations, pads, ceil_mode, **_):
    """Along a new first axis. With `ceil_mode`, a last window may hang over the padding."""
    x = np.pad(x, [(0, 0), (0, 0), *np.reshape(pads, (2, -1)).T], constant_values=pad_value)
    steps = (x.shape[2:] - np.multiply(np.subtract(kernel_shape, 1), dilations) - 1) / strides
    sizes = (np.ceil(steps) if ceil_mode else steps).astype(int) + 1
    x = np.pad(x, [(0, 0), (0, 0), *((0, stride) for stride in strides)], constant_values=overhang_value)
    return np.array([x[slices] for _, slices in taps(kernel_shape, strides, dilations, sizes)])


class MaxPool(OpRun):
    """Its own misplaces uneven pads."""

    def _run(self, x, **window):
        return (window_elements(x, -np.inf, -np.inf, **window).max(axis=0),)


class GlobalMaxPool(OpRun):
    """Its own takes only two spatial axes."""

    def _run(self, x):
        return (x.max(axis=tuple(range(2, x.ndim)), keepdims=True),)


class AveragePool(OpRun):
    """Its own takes a NaN for padding."""

    def _run(self, x, count_include_pad, **window):
        counts = window_elements(np.ones_like(x), count_include_pad, 0, **window).sum(axis=0)
        return (window_elements(x, 0, 0, **window).sum(axis=0) / counts,)


class ConvTranspose(OpRun):
    """Its own fails on groups and on `output_padding`."""

    def _run(self, x, w, bias=None, *, group, kernel_shape, strides, dilations, pads, output_padding, **_):
        sizes = np.subtract(x.shape[2:], 1) * strides + np.subtract(kernel_shape, 1) * dilations + 1 + output_padding
        y = np.zeros((len(x), w.shape[1] * group, *sizes))
        for place, slices in taps(kernel_shape, strides, dilations, x.shape[2:]):
            parts = zip(np.split(x, group, axis=1), np.split(w[(..., *place)], group), strict=True)
            y[slices] += np.concatenate([np.einsum("nc...,cm->nm...", *part) for part in parts], axis=1)
        begins, ends = np.reshape(pads, (2, -1))
        y = y[(..., *map(slice, begins, sizes - ends))]
        return (y if bias is None else y + bias.reshape(-1, *[1] * len(sizes)),)


def stack_scan_outputs(loop):
    """Its `Loop` joins them along their first axis, so each gets one."""
    (body,) = (attribute.g for attribute in loop.attribute)
    for output in body.output[len(loop.input) - 1 :]:
        axes, item = f"{output.name}.axes", f"{output.name}.item"
        body.node.append(helper.make_node("Constant", [], [axes], value_ints=[0]))
        body.node.append(helper.make_node("Unsqueeze", [output.name, axes], [item]))
        output.name = item


def mended_evaluator(model):
    """Changes `model`."""
    for loop in [node for graph in graphs_in(model.graph) for node in graph.node if node.op_type == "Loop"]:
        stack_scan_outputs(loop)
    return ReferenceEvaluator(model, new_ops=[MaxPool, GlobalMaxPool, AveragePool, ConvTranspose])
