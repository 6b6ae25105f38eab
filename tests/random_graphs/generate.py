"""The case that a seed stands for."""

from . import data
from .case import Case
from .graph import CALLS, MOST_ELEMENTS, Graph, shape_of
from .regions import chain


def first_shape(g):
    def size(*choices):
        """One that changes may come back to where it began, which finds what a call left behind."""
        if g.chance(0.6):
            return g.pick(*choices)
        sizes = [g.pick(*choices) for _ in range(CALLS)]
        return [*sizes[:-1], sizes[0]] if returns else sizes

    returns = g.chance(0.3)
    batch = size(0, 1, 2) if g.chance(0.08) else size(1, 1, 1, 2, 3)
    match g.pick("image", "image", "image", "large image", "tokens", "tokens", "rows", "small", "small", "other"):
        case "image":
            return shape_of(batch, data.channel_count(g), *(size(1, 2, 3, 5, 7, 8, 9, 13, 16, 23) for _ in range(2)))
        case "large image":
            return shape_of(batch, g.pick(16, 17, 24, 32), *(size(14, 16, 17, 19, 22, 27) for _ in range(2)))
        case "tokens":
            return shape_of(batch, size(1, 2, 5, 8, 17, 25, 50, 97), data.channel_count(g))
        case "rows":
            return shape_of(size(0, 1, 1, 2, 7, 8, 9, 33, 130), data.channel_count(g))
        case "small":
            # A region is compiled whole only if what it computes has at most 256 elements.
            return shape_of(*(size(1, 2, 3, 4) for _ in range(g.pick(0, 1, 2, 2, 3))), g.pick(1, 3, 4, 8))
    if g.chance(0.6):
        return shape_of(batch, data.channel_count(g), size(1, 4, 15, 64, 201))
    return shape_of(batch, g.pick(1, 3, 8), *(size(1, 3, 4, 7) for _ in range(3)))


def generate(seed):
    g = Graph(seed)
    while (shape := first_shape(g)).prod(axis=0).max() > MOST_ELEMENTS:
        pass
    last = chain(g, g.input(shape), g.pick(1, 2, 2, 3, 3, 4))
    return Case(g.model(last), g.calls, threads=g.pick(1, 2, 2, 3)).pruned()
