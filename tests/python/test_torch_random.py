"""Random ops under `torch.compile`."""

import pytest
import torch
import torch.nn.functional as F
from test_torch_support import assert_follows_eager, compiled, compiling, random
from torch.utils.checkpoint import checkpoint

COUNT = 200_000


def test_fallback_random_draws_what_eager_mode_does():
    def function(x):
        return F.dropout(F.dropout(x.sin(), 0.3) + x, 0.5)

    options = {"fallback_random": True}
    assert_follows_eager(function, random(4, 9), falls_back=["aten.native_dropout.default"], options=options)


@pytest.mark.parametrize("dynamic", [False, True])
def test_dropout_has_the_gradient_of_its_own_mask(dynamic):
    x = (random(400, 500).abs() + 1).detach().requires_grad_()
    with compiling() as models:
        first, second = compiled(lambda x: (F.dropout(x * x, 0.25), F.dropout(x, 0.25)), dynamic=dynamic)(x)
        (gradient,) = torch.autograd.grad(first.sum(), x)
    assert len(models) == 2
    is_kept = first != 0
    torch.testing.assert_close(first, is_kept * x * x / 0.75)
    torch.testing.assert_close(gradient, is_kept * 2 * x / 0.75)
    # Within five standard deviations of masks that are independent, of each other and from element to element.
    pairs = is_kept & (second != 0), is_kept[1:] & is_kept[:-1], is_kept[:, 1:] & is_kept[:, :-1]
    assert is_kept.float().mean() == pytest.approx(0.75, abs=0.005)
    assert [each.float().mean() for each in pairs] == pytest.approx([0.75**2] * 3, abs=0.008)


def test_dropout_at_the_extremes():
    x = torch.tensor([1.0, float("nan"), float("inf")], requires_grad=True)
    assert_follows_eager(lambda x: (F.dropout(x, 1.0), F.dropout(x, 0.0) * 2, F.dropout(x[:0], 0.5)), x)


def test_pytorchs_seed_decides():
    with compiling():
        draw = compiled(lambda x: torch.rand_like(x))
        x = torch.empty(8)
        draws = [(torch.manual_seed(seed), draw(x).tolist(), draw(x).tolist())[1:] for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]
    assert draws[0][0] != draws[0][1]


@pytest.mark.parametrize(
    ("draw", "low", "high", "mean", "deviation"),
    [
        (lambda x: torch.rand(COUNT), 0, 1 - 2**-24, 0.5, 12**-0.5),
        (lambda x: torch.rand_like(x, dtype=torch.bfloat16), 0, 1 - 2**-8, 0.5 - 2**-9, 12**-0.5),
        (lambda x: x.double().uniform_(-1, 3), -1, 3, 1, 4 * 12**-0.5),
        (lambda x: torch.randn_like(x), -6, 6, 0, 1),
        (lambda x: x.clone().normal_(2, 3), -16, 20, 2, 3),
        (lambda x: torch.randint(-2, 3, (COUNT,)), -2, 2, 0, 2**0.5),
        (lambda x: torch.bernoulli(x + 0.1), 0, 1, 0.1, 0.3),
        (lambda x: F.dropout1d(x[:, None] + 1, 0.5), 0, 2, 1, 1),
    ],
)
def test_distributions(draw, low, high, mean, deviation):
    torch.manual_seed(0)
    with compiling():
        drawn = compiled(draw)(torch.zeros(COUNT)).double()
    assert low <= drawn.min() and drawn.max() <= high
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.01 * deviation)


def test_a_checkpoint_draws_the_same_mask_again():
    def layer(x):
        return F.dropout(x.exp(), 0.5)

    x = random(100)
    for function in (
        lambda x: checkpoint(compiled(layer), x, use_reentrant=False),
        compiled(lambda x: checkpoint(layer, x, use_reentrant=False)),
    ):
        y = function(x)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y)


def test_each_trip_of_a_loop_draws_anew():
    def walk(x):
        def trip(i, last, _):
            return i + 1, torch.rand_like(last), last.clone()

        return torch.while_loop(lambda i, *_: i < 2, trip, (torch.tensor(0), x, x.clone()))[1:]

    last, before = compiled(walk)(torch.zeros(8))
    assert (last != before).all()
