"""Which of PyTorch's decompositions are applied before a graph is lowered."""

import functools
from collections.abc import Callable

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from ._by_indices import BY_INDICES
from ._foreach import FOREACH
from ._fused_layers import FUSED_LAYERS
from ._ops import RULES

aten = torch.ops.aten

BEYOND_CORE = (
    aten._log_softmax,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten._native_batch_norm_legit_no_training,
    aten.addmv,
    aten.elu,
    aten.hardtanh,
    aten.leaky_relu,
    aten.linalg_vector_norm,
    aten.native_batch_norm,
    aten.native_group_norm,
    aten.native_layer_norm,
    aten.reflection_pad1d,
    aten.reflection_pad2d,
    aten.reflection_pad3d,
    aten.replication_pad1d,
    aten.replication_pad2d,
    aten.replication_pad3d,
)


@functools.cache
def decompositions() -> dict[object, Callable[..., object]]:
    table = {**core_aten_decompositions(), **get_decompositions(BEYOND_CORE), **FUSED_LAYERS, **BY_INDICES, **FOREACH}
    # A random op stays whole, so that in PyTorch it draws the numbers that it would in eager mode.
    return {
        op: function
        for op, function in table.items()
        if op not in RULES and torch.Tag.nondeterministic_seeded not in getattr(op, "tags", ())
    }
