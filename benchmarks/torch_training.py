"""The same training steps in PyTorch, on its own layers and its fused Adam."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from benchmarks import training
from benchmarks.workloads import Arrays


def network_and_parameters(
    name: str,
) -> tuple[Callable[[torch.Tensor], torch.Tensor], dict[str, tuple[nn.Parameter, nn.Parameter]]]:
    if name == "mlp":
        linears = [nn.Linear(*training.MLP_SIZES[i : i + 2]) for i in range(3)]
        mlp = nn.Sequential(linears[0], nn.ReLU(), linears[1], nn.ReLU(), linears[2])
        return mlp, {str(i): (linear.weight, linear.bias) for i, linear in enumerate(linears)}
    sizes = training.WIDTH, training.HEADS, training.FEED_FORWARD
    layers = nn.Sequential(
        *(nn.TransformerEncoderLayer(*sizes, dropout=0, batch_first=True) for _ in range(training.LAYERS))
    )
    head = nn.Linear(training.WIDTH, training.CLASSES)
    parameters = {"head": (head.weight, head.bias)}
    for i, layer in enumerate(layers):
        parts = {
            "out": layer.self_attn.out_proj,
            "up": layer.linear1,
            "down": layer.linear2,
            "norm1": layer.norm1,
            "norm2": layer.norm2,
        }
        parameters |= {f"{i}.{key}": (part.weight, part.bias) for key, part in parts.items()}
        parameters[f"{i}.qkv"] = layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias
    return lambda x: head(layers(x).mean(1)), parameters


def step_of(
    forward: Callable[[torch.Tensor, torch.Tensor], torch.Tensor], optimizer: torch.optim.Optimizer
) -> Callable[[Arrays], list[torch.Tensor]]:
    def step(inputs: Arrays) -> list[torch.Tensor]:
        optimizer.zero_grad()
        loss = forward(torch.from_numpy(inputs["x"]), torch.from_numpy(inputs["label"]))
        loss.backward()
        optimizer.step()
        return [loss.detach()]

    return step


def load_step(name: str, compiler: Callable[[Any], Any]) -> Callable[[Arrays], list[torch.Tensor]]:
    network, parameters = network_and_parameters(name)
    first = training.first_weights(name)
    for key, (weight, bias) in parameters.items():
        weight.data.copy_(torch.from_numpy(first[f"{key}.w"].T))
        bias.data.copy_(torch.from_numpy(first[f"{key}.b"]))
    optimizer = torch.optim.Adam([each for pair in parameters.values() for each in pair], training.RATE, fused=True)

    def loss_of(x: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(network(x), label)

    return step_of(compiler(loss_of), optimizer)
