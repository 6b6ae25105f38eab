"""An ONNX model with a layer for most kinds of generated kernel, and open sizes.

stored/every_kernel.v1.pirx is this model, compiled for x86-64-v3, x86-64-v4 and aarch64 in format version 1. So neither
may change: another kind of kernel gets a model and a file of its own.
"""

import numpy as np
from onnx.numpy_helper import from_array
from onnx.parser import parse_model

GRAPH = """
(float[N, 3, H, W] image, float[N, S, 16] tokens, float[N, P, Q, 2] grid, int64[N, S] ids, int64 trips) => (
    float[] pixels, float[] sampled, float[] attended, float[] recalled, float[] scores, float[] by_bytes,
    float[] by_blocks, float[] looped) {
  a = Conv <pads = [1, 1, 1, 1]> (image, first, bias)
  b = Relu(a)
  c = Conv <pads = [1, 1, 1, 1]> (b, square)
  d = Add(c, b)
  e = Conv <pads = [1, 1, 1, 1], group = 16> (d, depthwise)
  f = Conv(e, pointwise)
  g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
  h = Conv(g, widening)
  i = Tanh(h)
  j = Conv(i, narrowing)
  k = ConvTranspose <strides = [2, 2]> (j, upsampling)
  l = ConvTranspose <strides = [2, 2]> (k, square)
  scales = Constant <value_floats = [1.0, 1.0, 1.5, 0.5]> ()
  pixels = Resize <mode = "linear"> (l, "", scales)
  strided = Conv <pads = [1, 1, 1, 1], strides = [2, 2], group = 16> (d, depthwise)
  sampled = GridSample(strided, grid)

  embedded = Gather(table, ids)
  sum = Add(tokens, embedded)
  normed = LayerNormalization(sum, bias, bias)
  projected = MatMul(normed, matrix)
  rotated = RotaryEmbedding <num_heads = 2> (projected, angles, angles, ids)
  attended = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (rotated, normed, sum)
  recalled = LSTM <hidden_size = 4> (normed, input_gates, state_gates)
  turned = Transpose <perm = [0, 2, 1]> (sum)
  products = MatMul(normed, turned)
  scores = Softmax(products)

  levels, scale, zero = DynamicQuantizeLinear(tokens)
  by_bytes_i32 = MatMulInteger(levels, bytes, zero)
  by_bytes = Cast <to = 1> (by_bytes_i32)
  by_blocks = com.microsoft.MatMulNBits <K = 16, N = 16, bits = 4, block_size = 16> (tokens, nibbles, bias)

  looped = Loop(trips, "", tokens) <body = trip (int64 t, bool go, float[] x) => (bool again, float[] y) {
    again = Identity(go)
    turn = MatMul(x, matrix)
    y = Sin(turn)
  }>
}
"""
WEIGHTS = {
    "first": [16, 3, 3, 3],
    "bias": [16],
    "square": [16, 16, 3, 3],
    "depthwise": [16, 1, 3, 3],
    "pointwise": [16, 16, 1, 1],
    "widening": [32, 16, 1, 1],
    "narrowing": [16, 32, 1, 1],
    "upsampling": [16, 16, 2, 2],
    "table": [10, 16],
    "angles": [10, 4],
    "matrix": [16, 16],
    "input_gates": [1, 16, 16],
    "state_gates": [1, 16, 4],
}


def noise(*shape):
    """From -1 to 1, and the same with every NumPy."""
    count = int(np.prod(shape))
    return (np.arange(1, count + 1) ** 2 * 7919 % 2003 / 1001 - 1).astype(np.float32).reshape(shape)


def model():
    whole = parse_model(f'<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]> every_kernel {GRAPH}')
    weights = {name: noise(*shape) / 4 for name, shape in WEIGHTS.items()}
    weights["bytes"] = (noise(16, 16) * 127).astype(np.int8)
    weights["nibbles"] = (noise(16, 1, 8) * 127 + 128).astype(np.uint8)
    whole.graph.initializer.extend(from_array(value, name) for name, value in weights.items())
    whole.metadata_props.add(key="alphabet", value="α\nβ")  # noqa: RUF001
    return whole


def inputs(batch, side, length):
    return {
        "image": noise(batch, 3, side, side + 2),
        "tokens": noise(batch, length, 16),
        "grid": noise(batch, length, 3, 2),
        "ids": np.arange(batch * length).reshape(batch, length) % 10,
        "trips": np.array(length % 3),
    }
