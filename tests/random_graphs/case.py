"""A model with the calls to make on it."""

from dataclasses import dataclass

import numpy as np
import onnx


def subgraphs(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs_in(graph):
    """Itself and those under it, the innermost first."""
    return [*(inner for node in graph.node for each in subgraphs(node) for inner in graphs_in(each)), graph]


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def keep_only(items, is_kept):
    for place in reversed(range(len(items))):
        if not is_kept(items[place]):
            del items[place]


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    calls: list[dict[str, np.ndarray]]
    threads: int = 1

    def pruned(self):
        """Without the nodes, weights and inputs that no output needs."""
        model, needed = copy_of(self.model), set()

        def prune(graph):
            needed.update(output.name for output in graph.output)
            keep_only(graph.node, is_needed)

        def is_needed(node):
            if needed.isdisjoint(node.output):
                return False
            needed.update(node.input)
            for graph in subgraphs(node):
                prune(graph)
            return True

        prune(model.graph)
        for items in (model.graph.initializer, model.graph.input):
            keep_only(items, lambda item: item.name in needed)
        calls = [{port.name: call[port.name] for port in model.graph.input} for call in self.calls]
        return Case(model, calls, self.threads)

    def save(self, folder):
        """For `pirogue run model.onnx *.in.npz`."""
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        for number, call in enumerate(self.calls):
            np.savez(folder / f"{number}.in.npz", **call)

    def __str__(self):
        def lines(graph, indent):
            for node in graph.node:
                plain = [each for each in node.attribute if not each.HasField("g")]
                words = [*node.input, *(f"{a.name}={onnx.helper.get_attribute_value(a)}" for a in plain)]
                yield f"{indent}{', '.join(node.output)} = {node.op_type}({', '.join(words)})"
                for inner in subgraphs(node):
                    yield from lines(inner, indent + "  ")
            yield f"{indent}yield {', '.join(output.name for output in graph.output)}"

        def described(name, array):
            return f"{name}: {array.tolist() if array.size <= 4 else array.dtype} of shape {list(array.shape)}"

        weights = {each.name: onnx.numpy_helper.to_array(each) for each in self.model.graph.initializer}
        tables = {f"call {number}": call for number, call in enumerate(self.calls)} | {"weights": weights}
        heads = [f"{title}: {'; '.join(map(described, table, table.values()))}" for title, table in tables.items()]
        return "\n".join([f"threads: {self.threads}", *heads, *lines(self.model.graph, "")])
