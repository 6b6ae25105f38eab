"""Random ops under `torch.compile`."""

import pytest
import torch
import torch.nn.functional as F
from test_torch_support import assert_follows_eager, compiled, compiling, random
from torch.nn.attention import SDPBackend, sdpa_kernel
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


LENGTH = 60
LOWER = torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril()
# The first query sees nothing, and the second only keys with the least finite bias.
PADDED = torch.zeros(LENGTH, LENGTH).index_fill(0, torch.tensor(0), -torch.inf)
PADDED[1] = torch.finfo(torch.float32).min


@pytest.mark.parametrize(
    ("key_heads", "settings", "dynamic", "dtype"),
    [
        (4, {}, False, torch.float32),
        (2, {"is_causal": True, "enable_gqa": True, "scale": 0.4}, False, torch.float32),
        (4, {"attn_mask": LOWER}, True, torch.float32),
        (4, {"attn_mask": PADDED}, False, torch.float32),
        (4, {"is_causal": True}, False, torch.float64),
    ],
)
def test_attention_has_the_gradient_of_its_own_dropout(key_heads, settings, dynamic, dtype):
    def attention(q, k, v, rate=0.25):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=rate, **settings)

    def spelt_out(q, k, v):
        with sdpa_kernel(SDPBackend.MATH):
            return attention(q, k, v, 0.0)

    # With these values, the result is the weights.
    identity = torch.eye(LENGTH, dtype=dtype).repeat(3, key_heads, 1, 1)
    q, k = random(3, 4, LENGTH, 8, dtype=dtype), (random(3, key_heads, LENGTH, 8, dtype=dtype).flip(2)).detach()
    inputs = q, k.requires_grad_(), identity.clone().requires_grad_()
    with compiling() as models:
        found = compiled(attention, dynamic=dynamic)(*inputs)
        seed = random(*found.shape, dtype=dtype, grad=False)
        gradients = torch.autograd.grad(found, inputs, seed)
    if dtype is torch.float32 and not dynamic:
        assert 'op = "tensor.masked_attention"' in models[0].plan()
        assert 'op = "tensor.masked_attention_gradient"' in models[1].plan()
    weights = spelt_out(q, k, identity)
    wanted = weights * (found != 0) / 0.75 @ inputs[2].repeat_interleave(4 // key_heads, 1)
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(gradients, torch.autograd.grad(wanted, inputs, seed), rtol=1e-4, atol=1e-4)
    assert (found != 0).sum() / (weights != 0).sum() == pytest.approx(0.75, abs=0.015)
    assert ((found[0, 0] != 0) != (found[0, 1] != 0)).any()


def test_attention_draws_anew_on_each_call_and_alike_for_a_checkpoint():
    def attention(v):
        return F.scaled_dot_product_attention(torch.ones_like(v), torch.ones_like(v), v, dropout_p=0.5)

    v = random(2, 2, 9, 4)
    each = compiled(lambda v: checkpoint(attention, v, use_reentrant=False))
    first, second = each(v), each(v)
    assert not first.equal(second)
    # It is linear in the values.
    torch.testing.assert_close((torch.autograd.grad(first.sum(), v)[0] * v).sum(), first.sum())


def test_attention_follows_autocast_and_fallback_random():
    def attention(x):
        with torch.autocast("cpu", torch.bfloat16):
            return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)

    with compiling():
        assert compiled(attention)(random(2, 2, 9, 4)).dtype is torch.bfloat16
    assert_follows_eager(
        lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
        random(2, 2, 9, 4),
        falls_back=["aten.native_dropout.default"],
        options={"fallback_random": True},
    )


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
