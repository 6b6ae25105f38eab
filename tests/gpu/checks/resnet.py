"""ResNet-50 with seeded weights, for PyTorch and as a Pirogue program. Trained weights are too large to bundle."""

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
WEIGHTS_TAG = "seeded-resnet50"


def seeded_resnet50() -> fx.GraphModule:
    """Its batch norms are folded into the convolutions, for both contestants."""
    torch.manual_seed(0)
    model = torchvision.models.resnet50().eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            # Untrained norms do nothing. These keep the activations well inside f16's range.
            nn.init.uniform_(module.weight, 0.7, 1.2)
            nn.init.normal_(module.bias, std=0.1)
    return fuse(model).requires_grad_(False)


def pair(size: int | tuple[int, int]) -> list[int]:
    return [size, size] if isinstance(size, int) else list(size)


def window(module: nn.Conv2d | nn.MaxPool2d) -> str:
    return f"strides = {pair(module.stride)}, pads = {2 * pair(module.padding)}"


class Writer:
    """Turns the nodes of a traced ResNet into lines of the tensor dialect."""

    def __init__(self, model: fx.GraphModule) -> None:
        self.model = model
        self.lines: list[str] = []
        self.weights: Arrays = {}

    def emit(self, name: str, op: str) -> str:
        self.lines.append(f"  %{name} = tensor.{op}")
        return f"%{name}"

    def weight(self, name: str, tensor: torch.Tensor) -> str:
        self.weights[name] = tensor.contiguous().numpy()
        return self.emit(name, f'constant {{value = weight<f32{list(tensor.shape)}, "{name}">}}')

    def op_of_module(self, name: str, module: nn.Module, x: str) -> str:
        match module:
            case nn.Conv2d():
                operands = f"{x}, {self.weight(f'{name}.w', module.weight)}"
                product = self.emit(f"{name}.product", f"conv {operands} {{dilations = [1, 1], {window(module)}}}")
                return f"add {product}, {self.weight(f'{name}.b', module.bias[:, None, None])}"
            case nn.Linear():
                product = self.emit(f"{name}.product", f"matmul {x}, {self.weight(f'{name}.w', module.weight.T)}")
                return f"add {product}, {self.weight(f'{name}.b', module.bias)}"
            case nn.ReLU():
                return f"relu {x}"
            case nn.MaxPool2d():
                return f'pool {x} {{kind = "max", kernel = {pair(module.kernel_size)}, {window(module)}}}'
            case nn.AdaptiveAvgPool2d():
                return f'reduce {x} {{kind = "mean", axes = [2, 3]}}'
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
            ops = {operator.add: f"add {operands}", torch.flatten: f"flatten {operands} {{first = 1, last = 3}}"}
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
    write(seeded_resnet50(), Path(sys.argv[1]))
