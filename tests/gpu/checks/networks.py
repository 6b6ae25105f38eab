"""ResNet-50 and MobileNetV2 with seeded weights, for PyTorch and for Pirogue. Trained ones are too large to bundle."""

import json
import operator
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from torch import fx, nn
from torch.fx.experimental.optimization import fuse

from benchmarks.workloads import Arrays

# Ties the text to its weights.
WEIGHTS_TAG = "seeded"
# The format spells out a tensor of at most this many elements.
LARGEST_DENSE = 16
MEAN_OF_PIXELS = '{kind = "mean", axes = [2, 3]}'


def seeded_network(name: str) -> fx.GraphModule:
    """Its batch norms are folded into the convolutions, for both contestants."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name).eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            # Untrained norms do nothing. These keep the activations well inside f16's range.
            nn.init.uniform_(module.weight, 0.7, 1.2)
            nn.init.normal_(module.bias, std=0.1)
        if isinstance(module, nn.Conv2d) and module.groups > 1:
            # As they are drawn, these would let the input die out.
            nn.init.kaiming_normal_(module.weight)
    return fuse(model).requires_grad_(False)


def pair(size: int | tuple[int, int]) -> list[int]:
    return [size, size] if isinstance(size, int) else list(size)


def window(module: nn.Conv2d | nn.MaxPool2d) -> str:
    return f"strides = {pair(module.stride)}, pads = {2 * pair(module.padding)}"


class Writer:
    """Turns the nodes of a traced network into lines of the tensor dialect."""

    def __init__(self, model: fx.GraphModule) -> None:
        self.model = model
        self.lines: list[str] = []
        self.weights: Arrays = {}

    def emit(self, name: str, op: str) -> str:
        self.lines.append(f"  %{name} = tensor.{op}")
        return f"%{name}"

    def weight(self, name: str, tensor: torch.Tensor) -> str:
        if tensor.numel() <= LARGEST_DENSE:
            return self.emit(name, f"constant {{value = dense<f32{list(tensor.shape)}, {tensor.flatten().tolist()}>}}")
        self.weights[name] = tensor.contiguous().numpy()
        return self.emit(name, f'constant {{value = weight<f32{list(tensor.shape)}, "{name}">}}')

    def op_of_module(self, name: str, module: nn.Module, x: str) -> str:
        match module:
            case nn.Conv2d():
                operands = f"{x}, {self.weight(f'{name}.w', module.weight)}"
                attributes = f"dilations = [1, 1], groups = {module.groups}, {window(module)}"
                product = self.emit(f"{name}.product", f"conv {operands} {{{attributes}}}")
                return f"add {product}, {self.weight(f'{name}.b', module.bias[:, None, None])}"
            case nn.Linear():
                product = self.emit(f"{name}.product", f"matmul {x}, {self.weight(f'{name}.w', module.weight.T)}")
                return f"add {product}, {self.weight(f'{name}.b', module.bias)}"
            case nn.ReLU():
                return f"relu {x}"
            case nn.ReLU6():
                low, high = (self.emit(f"{name}.{n}", f"constant {{value = dense<f32[], [{n}]>}}") for n in (0, 6))
                return f"clamp {x}, {low}, {high}"
            case nn.Dropout():
                return f"cast {x} {{to = f32}}"
            case nn.MaxPool2d():
                return f'pool {x} {{kind = "max", kernel = {pair(module.kernel_size)}, {window(module)}}}'
            case nn.AdaptiveAvgPool2d():
                return f"reduce {x} {MEAN_OF_PIXELS}"
        raise NotImplementedError(module)

    def add(self, node: fx.Node) -> None:
        operands = ", ".join(f"%{operand.name}" for operand in node.all_input_nodes)
        if node.op == "placeholder":
            self.lines.append(f'program(%{node.name}: f32[N, 3, H, W]) -> ("y") {{')
        elif node.op == "output":
            self.lines += [f"  cf.return {operands}", "}"]
        elif node.op == "call_module":
            self.emit(node.name, self.op_of_module(node.name, self.model.get_submodule(node.target), operands))
        else:
            ops = {
                operator.add: f"add {operands}",
                torch.flatten: f"flatten {operands} {{first = 1, last = 3}}",
                nn.functional.adaptive_avg_pool2d: f"reduce {operands} {MEAN_OF_PIXELS}",
            }
            self.emit(node.name, ops[node.target])


def write_safetensors(weights: dict[str, NDArray[np.float32]], path: Path) -> None:
    header: dict[str, Any] = {"__metadata__": {"pirogue.weights": WEIGHTS_TAG}}
    offset = 0
    for name, array in weights.items():
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        offset += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(b"".join([len(text).to_bytes(8, "little"), text, *(each.tobytes() for each in weights.values())]))


def write(model: fx.GraphModule, path: Path) -> None:
    writer = Writer(model)
    for node in model.graph.nodes:
        writer.add(node)
    write_safetensors(writer.weights, path.with_suffix(".safetensors"))
    path.write_text("\n".join(["pir 1", f'weights "{WEIGHTS_TAG}"', *writer.lines, ""]))


if __name__ == "__main__":
    write(seeded_network(sys.argv[1]), Path(sys.argv[2]))
