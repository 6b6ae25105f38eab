"""Checks one peer's answer against Pirogue's, then times it and prints its milliseconds. Each has its own process."""

import argparse
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.peer import Model, load_torch, milliseconds_of, warm_ms
from benchmarks.race import HALF_TOLERANCE, TOLERANCE, numbers
from benchmarks.workloads import Arrays

# torch.compile records its CUDA graph on the second call, and replays it from the third.
WARM_UP_CALLS = 3
COPIES = 50


def require_agreement(model: Model, inputs: Arrays, ours: NDArray[Any], tolerance: float) -> None:
    (theirs,) = model(inputs)
    if ours.shape != theirs.shape:
        sys.exit(f"Pirogue's answer has the shape {ours.shape}, and the peer's {theirs.shape}")
    error = np.linalg.norm(numbers(ours) - numbers(theirs)) / np.linalg.norm(numbers(theirs))
    if not error <= tolerance:
        sys.exit(f"Pirogue's answer differs from the peer's by {error:.3g} of its norm, and {tolerance} is allowed")


def time_network(name: str, device: str, inputs: Arrays, ours: NDArray[Any], seconds: float) -> float:
    import torch

    from .networks import seeded_network

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    layout = {"dtype": torch.float16, "memory_format": torch.channels_last}
    network = seeded_network(name).to(device, **layout)
    compiled = torch.compile(lambda x: network(x.to(**layout)).float(), mode="reduce-overhead", fullgraph=True)

    def model(inputs: Arrays) -> list[NDArray[Any]]:
        return [compiled(torch.from_numpy(inputs["x"]).to(device)).cpu().numpy()]

    for _ in range(WARM_UP_CALLS):
        model(inputs)
    require_agreement(model, inputs, ours, HALF_TOLERANCE)
    return warm_ms(model, inputs, seconds)


def time_copy(device: str, inputs: Arrays, ours: NDArray[Any], _seconds: float) -> float:
    """The mean time of a copy that reads and writes as many bytes in all as the chain does."""
    import torch

    require_agreement(load_torch("bf16", torch.get_num_threads(), {}, backend=None), inputs, ours, HALF_TOLERANCE)
    moved = ours.nbytes + sum(array.nbytes for array in inputs.values())
    host = torch.randint(256, (moved // 2,), dtype=torch.uint8, pin_memory=device == "cuda")
    source, target = (torch.empty_like(host, device=device) for _ in range(2))

    def copy_ms() -> float:
        if device == "cpu":
            return milliseconds_of(lambda _: [target.copy_(host)], inputs)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The chain's kernel also follows the upload of its inputs. This one keeps the GPU busy while Python queues
        # the rest, so that Python's time is not counted.
        source.copy_(host, non_blocking=True)
        start.record()
        target.copy_(source)
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    return statistics.mean([copy_ms() for _ in range(WARM_UP_CALLS + COPIES)][WARM_UP_CALLS:])


def rnn_in_jax(_inputs: Arrays) -> Callable[..., Any]:
    import jax

    def loop(n: jax.Array, h: jax.Array, w: jax.Array) -> Any:  # noqa: ANN401
        def trip(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            count, old = carry
            return count + 1, jax.numpy.tanh(old @ w)

        return jax.lax.while_loop(lambda carry: carry[0] < n, trip, (0, h))[1]

    return loop


def decoder_in_jax(inputs: Arrays) -> Callable[..., Any]:
    """A loop's shapes are fixed there, so its cache is whole from the start, and masked."""
    import jax

    length = int(inputs["n"]) + 1

    def loop(n: jax.Array, h: jax.Array, w: jax.Array) -> Any:  # noqa: ANN401
        def trip(count: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            old, cache = carry
            key = old @ w
            cache = cache.at[count + 1].set(key[0])
            weights = jax.nn.softmax(old @ cache.T / 16, where=jax.numpy.arange(length) <= count + 1)
            return jax.numpy.tanh(weights @ cache + key), cache

        return jax.lax.fori_loop(0, n, trip, (h, jax.numpy.zeros((length, h.shape[1])).at[0].set(h[0])))[0]

    return loop


def time_loop(
    make: Callable[[Arrays], Callable[..., Any]], device: str, inputs: Arrays, ours: NDArray[Any], seconds: float
) -> float:
    # Naming the platform keeps JAX from falling back to the CPU.
    os.environ.update(
        JAX_PLATFORMS=device, XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_DEFAULT_MATMUL_PRECISION="highest"
    )
    import jax

    compiled = jax.jit(make(inputs))

    def model(inputs: Arrays) -> list[NDArray[Any]]:
        return [np.asarray(compiled(**inputs))]

    require_agreement(model, inputs, ours, TOLERANCE)
    return warm_ms(model, inputs, seconds)


PEERS: dict[str, Callable[[str, Arrays, NDArray[Any], float], float]] = {
    **{name: partial(time_network, name) for name in ("resnet50", "mobilenet_v2")},
    "copy": time_copy,
    "rnn": partial(time_loop, rnn_in_jax),
    "decoder": partial(time_loop, decoder_in_jax),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("answer", type=Path, help="Pirogue's")
    parser.add_argument("--device", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    options = parser.parse_args()

    (ours,) = np.load(options.answer).values()
    print(PEERS[options.peer](options.device, dict(np.load(options.inputs)), ours, options.seconds))


if __name__ == "__main__":
    main()
