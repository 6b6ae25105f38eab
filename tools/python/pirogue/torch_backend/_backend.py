"""From the graph that Dynamo captured, through AOTAutograd, to compiled forward and backward graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
import torch._inductor.config
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule

from .._options import Options, core_options
from ._decompositions import decompositions
from ._partition import compile_graph
from ._saved import split_joint_graph
from ._substitutes import substitute


def own_options(options: Mapping[str, Any]) -> Options:
    """Without those that tune Inductor, which a program that was written for it still passes."""
    foreign = options.keys() - Options.__annotations__.keys()
    inductors = set(torch._inductor.list_options()) if foreign else set()
    ignored = {name for name in foreign if name.replace("-", "_") in inductors}
    return cast(Options, {name: value for name, value in options.items() if name not in ignored})


def backend(
    module: GraphModule,
    inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Callable[..., object]:
    """What `torch.compile(model, backend="pirogue")` calls. `options` are those of `pirogue.Graph`.

    `mode` chooses among Inductor's settings and `name` labels its logs, so neither has an effect. Inductor's option
    `fallback_random` has random ops run in PyTorch, so that a seed gives the numbers of eager mode.
    """
    chosen: Options = {"threads": torch.get_num_threads(), **own_options(options or {})}
    core_options(chosen)  # A bad option is refused even if no op runs in Pirogue.
    draws_in_pytorch = (options or {}).get("fallback_random", torch._inductor.config.fallback_random)

    # A backward graph may be compiled after this call has ended.
    def compiler(graph: GraphModule, _: Sequence[object]) -> object:
        with torch._inductor.config.patch(fallback_random=draws_in_pytorch):
            return make_boxed_func(compile_graph(graph, chosen).forward)

    substitute(module)
    with torch._inductor.config.patch(fallback_random=draws_in_pytorch):
        compiled: Callable[..., object] = aot_autograd(
            fw_compiler=compiler,
            decompositions=decompositions(),
            partition_fn=split_joint_graph,
            keep_inference_input_mutations=True,
        )(module, inputs)
    return compiled
