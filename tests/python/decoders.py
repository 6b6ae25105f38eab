"""Small decoders in ONNX, made from a seed, spelt as optimum and PyTorch's exporters spell theirs."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

LOWEST, END = np.finfo(np.float32).min, 2**62
MASKS = "lowest", "minus_infinity", "triangle", "select"
WEIGHTS = "bf16", "f16", "f32"


@dataclass(frozen=True)
class Config:
    seed: int
    layers: int = 1
    kv_heads: int = 2
    groups: int = 2
    head_size: int = 8
    mlp_size: int = 24
    vocabulary: int = 53
    mask: str = "lowest"
    window: int | None = None
    rope: str | None = "halves"
    weights: str = "f32"
    tied: bool = False

    @staticmethod
    def of_seed(seed):
        """Any twelve seeds in a row have each mask with each type of weights."""
        choose = random.Random(seed).choice
        return Config(
            seed,
            layers=choose([1, 1, 2]),
            kv_heads=choose([1, 2, 3]),
            groups=choose([1, 2, 3]),
            head_size=choose([4, 10, 16, 64]),
            mlp_size=choose([7, 48, 130]),
            vocabulary=choose([11, 64, 301]),
            mask=MASKS[seed % len(MASKS)],
            window=choose([None, None, 1, 5]),
            rope=choose(["halves", "halves", "interleaved", None]),
            weights=WEIGHTS[seed % len(WEIGHTS)],
            tied=choose([False, True]),
        )

    @property
    def caches(self):
        return [f"{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]

    def empty_cache(self, batch):
        empty = np.zeros((batch, self.kv_heads, 0, self.head_size), np.float32)
        return {f"past_key_values.{name}": empty for name in self.caches}


class Writer:
    def __init__(self, config):
        self.config, self.nodes, self.initializers = config, [], []
        self.names, self.noise = (f"v{i}" for i in itertools.count()), np.random.default_rng(config.seed)
        self.heads = config.kv_heads * config.groups
        self.width = self.heads * config.head_size

    def constant(self, value):
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.initializers.append(numpy_helper.from_array(array, next(self.names)))
        return self.initializers[-1].name

    def op(self, kind, *operands, name=None, **attributes):
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        self.nodes.append(helper.make_node(kind, inputs, [name or next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, *shape, mean=0.0, deviation=None):
        values = self.noise.normal(mean, deviation or shape[0] ** -0.5, shape).astype(np.float32)
        if self.config.weights == "bf16":
            values = (values.view(np.uint32) & 0xFFFF0000).view(np.float32)
        return self.constant(values.astype(np.float16).astype(np.float32) if self.config.weights == "f16" else values)

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), axis)

    def sizes(self, *parts):
        lists = [self.op("Unsqueeze", part, [0]) if isinstance(part, str) else [part] for part in parts]
        return self.op("Concat", *lists, axis=0)

    def rms_norm(self, x):
        mean = self.op("ReduceMean", self.op("Pow", x, 2.0), axes=[-1])
        root = self.op("Sqrt", self.op("Add", mean, 1e-5))
        inverse = self.op("Div", 1.0, root) if self.config.seed % 2 else self.op("Reciprocal", root)
        return self.op("Mul", self.weight(self.width, mean=1, deviation=0.1), self.op("Mul", x, inverse))

    def rotations(self):
        size, op = self.config.head_size, self.op
        frequencies = (100.0 ** -(np.arange(0, size, 2) / size)).astype(np.float32)
        positions = op("Unsqueeze", op("Cast", "position_ids", to=TensorProto.FLOAT), [2])
        if self.config.rope == "interleaved":
            angles = op("Mul", positions, np.repeat(frequencies, 2))
        else:
            half = op("Mul", positions, frequencies)
            angles = op("Concat", half, half, axis=-1)
        return [op("Unsqueeze", op(kind, angles), [1]) for kind in ("Cos", "Sin")]

    def rope(self, x, cos, sin):
        half, op = self.config.head_size // 2, self.op
        if self.config.rope is None:
            return x
        if self.config.rope == "halves":
            first, second = op("Slice", x, [0], [half], [3], [1]), op("Slice", x, [half], [END], [3], [1])
            turned = op("Concat", op("Neg", second), first, axis=-1)
        else:
            even, odd = (op("Slice", x, [start], [END], [3], [2]) for start in (0, 1))
            pairs = op("Concat", op("Unsqueeze", op("Neg", odd), [-1]), op("Unsqueeze", even, [-1]), axis=-1)
            turned = op("Reshape", pairs, op("Shape", x))
        return op("Add", op("Mul", x, cos), op("Mul", turned, sin))

    def mask(self):
        """Of shape [batch, 1, queries, keys]: what is added to the scores, or for "select" whether to keep them."""
        config, op = self.config, self.op
        past, new = self.size("past_key_values.0.key", 2), self.size("input_ids", 1)
        total = op("Add", past, new)
        keys, queries = op("Range", 0, total, 1), op("Unsqueeze", op("Range", past, total, 1), [1])
        padding = op("Unsqueeze", "attention_mask", [1, 2])
        is_near = config.window and op("Greater", keys, op("Sub", queries, config.window))
        if config.mask == "triangle":
            filled = op("ConstantOfShape", self.sizes(new, total), value=numpy_helper.from_array(np.float32([LOWEST])))
            causal = op("Trilu", filled, op("Add", past, 1), upper=1)
            causal = op("Where", is_near, causal, LOWEST) if is_near else causal
            return op("Where", op("Equal", padding, 0), LOWEST, causal)
        allowed = op("LessOrEqual", keys, queries)
        allowed = op("And", allowed, is_near) if is_near else allowed
        allowed = op("And", allowed, op("Cast", padding, to=TensorProto.BOOL))
        if config.mask == "select":
            return allowed
        return op("Where", allowed, 0.0, LOWEST if config.mask == "lowest" else -np.inf)

    def repeated(self, cache):
        config, op = self.config, self.op
        if config.groups == 1:
            return cache
        batch, length = self.size(cache, 0), self.size(cache, 2)
        grouped = self.sizes(batch, config.kv_heads, config.groups, length, config.head_size)
        expanded = op("Expand", op("Unsqueeze", cache, [2]), grouped)
        return op("Reshape", expanded, self.sizes(batch, self.heads, length, config.head_size))

    def attention(self, x, layer, mask, rotations):
        config, op = self.config, self.op
        batch, length = self.size(x, 0), self.size(x, 1)

        def heads(count):
            projected = op("MatMul", x, self.weight(self.width, count * config.head_size))
            split = op("Reshape", projected, self.sizes(batch, length, count, config.head_size))
            return op("Transpose", split, perm=[0, 2, 1, 3])

        def cached(kind, new):
            name = f"{layer}.{kind}"
            return self.repeated(op("Concat", f"past_key_values.{name}", new, axis=-2, name=f"present.{name}"))

        queries = self.rope(heads(self.heads), *rotations)
        keys = op("Transpose", cached("key", self.rope(heads(config.kv_heads), *rotations)), perm=[0, 1, 3, 2])
        values, scale = cached("value", heads(config.kv_heads)), config.head_size**-0.5
        if config.mask == "minus_infinity":
            # As scaled_dot_product_attention is exported: with a split scale, and a guard for rows that are all masked.
            scores = op("MatMul", op("Mul", queries, scale**0.5), op("Mul", keys, scale**0.5))
            weights = op("Softmax", op("Add", scores, mask), axis=-1)
            weights = op("Where", op("IsNaN", weights), 0.0, weights)
        else:
            scores = op("Mul", op("MatMul", queries, keys), scale)
            masked = op("Where", mask, scores, LOWEST) if config.mask == "select" else op("Add", scores, mask)
            weights = op("Softmax", masked, axis=-1)
        mixed = op("Transpose", op("MatMul", weights, values), perm=[0, 2, 1, 3])
        merged = op("Reshape", mixed, self.sizes(batch, length, self.width))
        return op("MatMul", merged, self.weight(self.width, self.width))

    def gated_mlp(self, x):
        size, op = self.config.mlp_size, self.op
        gate, up = (op("MatMul", x, self.weight(self.width, size)) for _ in range(2))
        return op("MatMul", op("Mul", op("Mul", gate, op("Sigmoid", gate)), up), self.weight(size, self.width))

    def logits(self):
        config, op = self.config, self.op
        embedding = self.weight(config.vocabulary, self.width, deviation=self.width**-0.5)
        x, mask, rotations = op("Gather", embedding, "input_ids"), self.mask(), self.rotations()
        for layer in range(config.layers):
            x = op("Add", x, self.attention(self.rms_norm(x), layer, mask, rotations))
            x = op("Add", x, self.gated_mlp(self.rms_norm(x)))
        head = op("Transpose", embedding, perm=[1, 0]) if config.tied else self.weight(self.width, config.vocabulary)
        op("MatMul", self.rms_norm(x), head, name="logits")


def decoder(config):
    """The bytes of a model from input_ids, attention_mask, position_ids and the cache, to logits and the next cache."""
    writer, info = Writer(config), helper.make_tensor_value_info
    writer.logits()

    def cache(prefix, length):
        shape = ["batch", config.kv_heads, length, config.head_size]
        return [info(f"{prefix}.{name}", TensorProto.FLOAT, shape) for name in config.caches]

    lengths = {"input_ids": "new", "attention_mask": "total", "position_ids": "new"}
    inputs = [info(name, TensorProto.INT64, ["batch", length]) for name, length in lengths.items()]
    outputs = [info("logits", TensorProto.FLOAT, ["batch", "new", config.vocabulary]), *cache("present", "total")]
    inputs += cache("past_key_values", "past")
    graph = helper.make_graph(writer.nodes, "decoder", inputs, outputs, writer.initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
