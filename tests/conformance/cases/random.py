"""Random ops. Without a seed no numbers can be compared, so the cases return facts about many draws."""

import paddle as P
import paddle.nn.functional as F

from .case import Case, Function, op
from .inputs import N, f32, positive

DRAWS = 20000


def moments(draw: Function, parameter: float, mean: float, deviation: float) -> Case:
    """Whether the mean and the deviation are within ten standard errors or so. `draw` takes a list of the parameter."""

    def facts(x: P.Tensor) -> list[P.Tensor]:
        draws = P.cast(draw(x.expand([DRAWS])), "float64")
        centred = draws - draws.mean()
        errors = (draws.mean() - mean, (centred * centred).mean().sqrt() - deviation)
        return [error.abs() < 0.1 * deviation for error in errors]

    return op(facts, f32.holding([parameter]))


CASES = {
    "seeded": op(
        lambda x: [x + P.uniform([3], min=-2, max=5, seed=7), x + P.tensor.random.gaussian([3], 1.0, 2.0, 9)], f32(N, 3)
    ),
    "independent": op(lambda x: P.all(P.rand(P.shape(x), "float64") != P.rand(P.shape(x), "float64")), f32(N, 3)),
    "uniform": moments(lambda x: x * P.uniform([DRAWS], min=1, max=3), 1, 2, 3**-0.5),
    "normal": moments(lambda x: x + 2 * P.randn([DRAWS]), 1, 1, 2),
    "randint": moments(lambda x: x + P.randint(2, 4, [DRAWS]).astype("float32"), 0, 2.5, 0.5),
    "bernoulli": moments(P.bernoulli, 0.2, 0.2, 0.4),
    "exponential": moments(lambda x: x.exponential_(4), 1, 0.25, 0.25).only(3),
    "poisson": moments(P.poisson, 2.25, 2.25, 1.5),
    "poisson_wide": moments(P.poisson, 900, 900, 30),
    "binomial": moments(lambda p: P.binomial(P.full([DRAWS], 100), p), 0.9, 90, 3).only(3),
    "gamma": moments(lambda x: P.standard_gamma(x), 4, 4, 2).only(3),
    "gamma_small": moments(lambda x: P.standard_gamma(x), 0.64, 0.64, 0.8).only(3),
    "multinomial": moments(lambda x: P.multinomial(P.concat([x[:1], x[:1] * 0, x[:1] * 4]), DRAWS, True), 3, 1.6, 0.8),
    "gumbel_softmax": moments(lambda x: F.gumbel_softmax(P.stack([x, 4 * x]).log(), 0.5, True, 0)[1], 1, 0.8, 0.4),
    "permutations": op(lambda x: [P.randperm(6, "int32").sort(), P.multinomial(x, 4).sort()], positive(N, 4)),
}
