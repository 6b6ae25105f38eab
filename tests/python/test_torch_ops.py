"""Each family of PyTorch's ops against eager mode, forward and backward. A graph holds many, since tracing is slow."""

import math

import pytest
import torch
import torch.nn.functional as F
from test_torch_support import assert_follows_eager, assert_same, compiled, compiling, random

import pirogue
from pirogue.torch_backend import backend

SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 0.5, -1.5, 2.5])


def test_formulas():
    def formulas(x, y):
        positive = x.abs() + 0.5
        return (
            [f(x) for f in (torch.exp, torch.expm1, torch.sin, torch.cos, torch.tanh, torch.erf, torch.neg, F.silu)],
            [f(positive) for f in (torch.log, torch.log1p, torch.log2, torch.log10, torch.sqrt, torch.rsqrt)],
            [F.gelu(x), F.gelu(x, approximate="tanh"), F.elu(x), F.relu6(x * 9), F.leaky_relu(x), x.sigmoid().tan()],
            [x**2, x**3, positive**0.5, positive**-0.5, positive**y, 2**x, 1 / positive, x.atan2(y), x % positive],
            [torch.add(x, y, alpha=2), torch.sub(x, y, alpha=0.5), x.clamp(-0.5, 0.5), x.clamp(max=y), x.maximum(y)],
        )

    assert_follows_eager(formulas, random(3, 4), random(4))


def test_powers_of_integers_are_exact():
    def powers(x, y):
        return x**y, x**39, 3**y

    x, y = torch.tensor([3, -1, 2, 7]), torch.tensor([39, -3, -1, 30])
    with compiling():
        assert [each.tolist() for each in compiled(powers)(x, y)] == [each.tolist() for each in powers(x, y)]


def test_nan_and_infinity():
    def special(x):
        grid = x.view(2, 4)
        return (
            [
                x.relu(),
                x.sign(),
                x.round(),
                x.trunc(),
                x.floor(),
                x.ceil(),
                x.isnan(),
                x.isinf(),
                x.bool(),
                x.sigmoid(),
            ],
            [x.asin(), x.acos(), x.atan()],
            [
                x // 0.1,
                x.flip(0) // x,
                x.fmod(-2),
                x.clamp(min=0),
                x.minimum(x.flip(0)),
                x >= x.flip(0),
                x.max(),
                x.argmax(),
                x.flip(0).argmin(),
            ],
            [grid.max(0), grid.min(1), x.sort(stable=True), x.sort(stable=True, descending=True), grid.softmax(1)],
            F.max_pool2d(x.flip(0).view(1, 2, 4), (1, 2), 1, return_indices=True),
            torch.addmm(x[:2], grid[1:], grid[1:].T.expand(4, 2), beta=0),
        )

    assert_follows_eager(special, SPECIAL)


def test_dtypes_are_promoted():
    def mixed(i, byte, truth, half, double):
        return (
            [i / 2, i * 0.5, i + byte, byte + 250, byte * byte, i // -2, i % -3, i.div(2, rounding_mode="trunc"), i**2],
            [truth + truth.flip(0), truth * truth.flip(0), truth + 1, ~truth, ~i, i & byte, truth ^ (i > 0)],
            [half * 1.001, half + double, half * i, i.sin(), i < 0.5, half == 0.1, torch.where(truth, i, half)],
            [truth.sum(), byte.sum(), byte.cumsum(0), i.mean(dtype=torch.float64), truth.any(), truth.all(), i.floor()],
            [(half * 9).to(torch.int16), torch.logical_and(half, i), i + 2**40, i.long() + (2**60 + 1), truth.max()],
        )

    integers = torch.tensor([-7, 0, 3, 8], dtype=torch.int32)
    inputs = integers.long(), torch.tensor([200, 0, 9, 100], dtype=torch.uint8), integers > 2
    assert_follows_eager(mixed, *inputs, torch.tensor([0.1, 0, -2, 3]).bfloat16(), torch.tensor(2.0).double())


def test_reductions():
    def reductions(x):
        return (
            [x.sum(), x.sum((0, -1)), x.mean(1, keepdim=True), x.amax((1, 2)), x.min(1), x.argmax(keepdim=True)],
            [x.var(1), x.std((0, 2), correction=0), x.norm(dim=1), x.logsumexp(0), x.cumsum(1), x.topk(2, 1, False)],
            [x.softmax(1), x.log_softmax(-1), x.detach().prod(1), x.detach().cumprod(2), (x > 1).any(1)],
        )

    assert_follows_eager(reductions, random(2, 3, 4))


def test_empty_tensors_and_rank_zero():
    def small(empty, one):
        return (
            [
                empty.sum(0),
                empty.detach().mean(0),
                empty * one,
                empty.T @ empty,
                empty.softmax(1),
                empty.view(3, 0) + 1,
            ],
            [torch.cat([empty, one.expand(1, 3), empty.flatten()]), (empty > 0).any(), empty.detach().prod()],
            [one.sum(0), one.exp(), one.detach().max(-1), one.cumsum(0), one.flip(0), one.squeeze(0) + 1, one.argmax()],
        )

    assert_follows_eager(small, random(0, 3), random())


@pytest.mark.parametrize("dynamic", [False, True])
def test_movement_and_creation(dynamic):
    def moved(x):
        written = x.clone()
        written[:, 1::2] = 3
        written[-1] = x[0] * 2
        parts = [
            *(x.permute(2, 0, 1).reshape(-1, 2), x[1, -9:2, ::3], x[:, :1].squeeze(1), x.flip(0, -1), written),
            *(*x.split([1, x.shape[2] - 1], 2), torch.stack([x, -x], 1), x.repeat(2, 1, 2, 1), x.tril()),
            *(F.pad(x, (1, -2, 0, 2), value=7), F.pad(x, (2, 1), "reflect"), x[:, None].expand(-1, 2, -1, -1)),
            *(torch.arange(x.shape[1], -3, -2), torch.arange(0, 1, 0.3), x.new_ones(x.shape[1], 2), torch.eye(3)),
        ]
        return [part * 2 for part in parts]

    assert_follows_eager(moved, random(2, 3, 4), dynamic=dynamic)


def test_indexing():
    def indexed(x, i):
        grid = i.abs().view(1, 3, 1).expand(2, 3, 2)
        return (
            [x[i], x[:, i], x[:, i[:, None], i], x[i, :, i], x.index_select(2, i.abs()), F.embedding(i.abs(), x[0], 1)],
            [
                x.gather(2, grid),
                x.scatter_add(1, grid, x[:2, :3, :2]),
                x.detach().scatter_add(1, grid, x.detach()),
                x.scatter(2, grid[..., :1], 2.0),
                x.index_add(0, i.abs(), x),
            ],
            [
                torch.ops.aten.index_put(x, [None, i], x[0, 0], True),
                x.detach().index_put([x[..., 0] > 0], x[0, 0, 0].detach()),
            ],
            F.cross_entropy(x[0, :3], i, ignore_index=-2, label_smoothing=0.1),
        )

    assert_follows_eager(indexed, random(3, 4, 5), torch.tensor([1, -2, 1]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: x.gather(1, i), "out of range"),
        (lambda x, i: x[i - 3, i], "out of range"),
        (lambda x, i: 1 // (i - 3), "Zero"),
    ],
)
def test_what_eager_mode_refuses_is_an_error(function, message):
    with compiling(), pytest.raises(pirogue.Error, match=message):
        compiled(function)(random(2, 3, grad=False), torch.tensor([[3]]))


def test_convolutions():
    def convolutions(x, weight, bias):
        return (
            F.conv2d(x, weight, bias, stride=(2, 1), padding=1, dilation=(1, 2), groups=2),
            F.conv_transpose2d(x, weight, bias[:2], stride=2, padding=1, output_padding=(1, 0)),
            F.conv1d(x[:, :2, 0], weight[:, :, 0], stride=2),
        )

    assert_follows_eager(convolutions, random(2, 4, 6, 5), random(4, 2, 3, 2), random(4))


@pytest.mark.parametrize("dynamic", [False, True])
def test_pooling(dynamic):
    def pools(x):
        return (
            F.max_pool2d(x.relu(), 3, 2, 1, return_indices=True),
            F.max_pool2d(x[0], 2, (3, 2), 1, (1, 2), ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x[0], 2, padding=1, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (3, 2)),
        )

    assert_follows_eager(pools, random(2, 3, 7, 5), dynamic=dynamic)


def test_normalisations():
    def normalised(x, scale, fixed, mean, variance):
        return (
            F.batch_norm(x, fixed, fixed + 1, scale, scale, training=False),
            F.batch_norm(x, mean, variance, scale, scale, training=True),
            F.layer_norm(x, (4,), scale, scale),
            F.group_norm(x, 2, scale, scale),
            F.rms_norm(x, (4,), scale),
        )

    assert_follows_eager(normalised, random(3, 4, 4), random(4), torch.arange(4.0), torch.zeros(4), torch.ones(4))


def test_attention():
    def attention(query, key, mask):
        return (
            F.scaled_dot_product_attention(query, key, key * 2, is_causal=True, scale=0.3),
            F.scaled_dot_product_attention(query, key, key.sin(), mask),
        )

    mask = torch.ones(3, 5, dtype=torch.bool).tril(-1)  # The first query sees nothing.
    assert_follows_eager(attention, random(2, 2, 3, 4), random(2, 2, 5, 4), mask)


def test_inference_runs_on_the_fused_kernels_and_keeps_nan_where_it_was():
    def layers(query, key, mask):
        return (
            F.scaled_dot_product_attention(query, key, key.sin(), mask),
            F.scaled_dot_product_attention(query, key, query.cos(), is_causal=True, scale=0.3),
            F.max_pool2d(key, 3, 2, 1),
            F.max_pool2d(key, 2, 2, ceil_mode=True, return_indices=True),
        )

    query, key = random(2, 2, 5, 4, grad=False), random(2, 2, 5, 4, grad=False).flip(2)
    mask = torch.ones(5, 5, dtype=torch.bool).tril(-1)  # The first query sees nothing.
    late_nan = key.clone()
    late_nan[0, 1, 3, 2] = math.nan  # The first three queries must not see it through the causal mask.
    with compiling() as models:
        function = compiled(layers)
        for each in (key, late_nan):
            assert_same(function, layers, (query, each, mask))
    (model,) = models
    assert model.plan().count('op = "tensor.attention"') == 2
    assert model.plan().count('op = "tensor.pool"') == 2


@torch.no_grad()
def test_the_layers_that_are_fused_for_inference():
    torch.manual_seed(0)
    plain = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    other = torch.nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True, norm_first=True).eval()

    def layers(x, padding, future):
        return (
            [plain(x, src_key_padding_mask=padding), other(x, future, padding), plain.self_attn(x, x, x)],
            plain.self_attn(x, x, x, padding, average_attn_weights=False),
            plain.self_attn(x, x, x, attn_mask=future, need_weights=False)[0],
        )

    padding = torch.arange(4) >= torch.tensor([[4], [2], [0]])
    assert_follows_eager(layers, random(3, 4, 8, grad=False), padding, torch.ones(4, 4, dtype=torch.bool).triu(1))


@pytest.mark.parametrize("dynamic", [False, True])
def test_heads_may_share_keys(dynamic):
    def attention(query, key, mask):
        return [
            F.scaled_dot_product_attention(query, key, key.sin(), enable_gqa=True, **settings)
            for settings in ({"is_causal": True}, {"attn_mask": mask}, {"attn_mask": mask[0, 0]})
        ]

    inputs = random(2, 6, 3, 4), random(2, 2, 5, 4), random(2, 6, 3, 5, grad=False)
    assert_follows_eager(attention, *inputs, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_windows_diagonals_and_padding(dynamic):
    def picked(x):
        return (
            x.unfold(2, 3, 2) * 2,
            *(x.diagonal(offset, 3, 1).cumsum(-1).sum(-1) for offset in (0, 1, -2, 9)),
            F.pad(x, (1, 2, 3, -1), mode="replicate"),
            F.pad(x, (1, 2, 1, 0, 2, 1), mode="replicate"),
            F.pad(x, (1, 2, 1, 0, 2, 1), mode="reflect"),
            F.pad(x[0], (2, 1), mode="replicate"),
            *F.adaptive_max_pool2d(x, (3, 2), return_indices=True),
            *F.adaptive_max_pool3d(x.round(), (2, 9, 1), return_indices=True),
        )

    assert_follows_eager(picked, random(2, 3, 7, 5), dynamic=dynamic)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(padding):
    def sampled(x, volume):
        grid = x[:, :2].permute(0, 2, 3, 1)
        return (
            F.grid_sample(x, grid, "bilinear", padding, align_corners=False),
            F.grid_sample(x, grid, "nearest", padding, align_corners=True),
            F.grid_sample(volume, volume[..., :3], "bilinear", padding, align_corners=True),
        )

    assert_follows_eager(sampled, random(2, 3, 7, 5), random(2, 2, 3, 2, 4))


def test_embedding_bags():
    def bags(weight, indices, offsets, factors):
        return (
            F.embedding_bag(indices, weight, offsets),
            F.embedding_bag(indices, weight, offsets, mode="sum", per_sample_weights=factors),
            F.embedding_bag(indices, weight, offsets, include_last_offset=True, padding_idx=-1),
            F.embedding_bag(indices.view(2, 3), weight, mode="mean", padding_idx=0),
        )

    assert_follows_eager(bags, random(5, 3), torch.tensor([0, 4, 4, 1, 0, 2]), torch.tensor([0, 2, 2, 5, 6]), random(6))


def test_a_convolutional_network_saves_its_images_channels_last():
    def network(x, first, second):
        y = F.max_pool2d(F.batch_norm(F.conv2d(x, first), None, None, training=True).relu(), 3, 2, 1)
        return F.conv2d(y, second, padding=1).add(y).tanh().mean((2, 3))

    with compiling() as models:
        assert_same(compiled(network), network, (random(2, 3, 9, 8), random(4, 3, 2, 2), random(4, 4, 3, 3)), 1e-3)
    saved = [port.shape for port in models[1].inputs if port.shape[0] == 2 and len(port.shape) == 4]
    assert (2, 8, 7, 4) in saved and (2, 4, 8, 7) not in saved
    assert "scatter" not in models[1].ir()


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, lambda weights: torch.optim.SGD(weights, momentum=0.9)])
def test_a_compiled_optimizer_updates_its_tensors_in_place(optimizer):
    def trained(wrap):
        weights = [random(3, 4), random(5)]
        addresses, step = [weight.data_ptr() for weight in weights], wrap(optimizer(weights).step)
        for _ in range(3):
            for weight in weights:
                weight.grad = weight.detach().cos()
            step()
        assert [weight.data_ptr() for weight in weights] == addresses
        return weights

    with compiling():
        torch.testing.assert_close(
            trained(lambda step: torch.compile(step, backend=backend)), trained(lambda step: step)
        )


def test_the_gradient_of_max_pooling_runs_in_pytorch_too():
    x = random(2, 3, 7, 5).round().detach().requires_grad_()
    y = F.max_pool2d(x, 3, 2, 1)
    (expected,) = torch.autograd.grad(y, x, gradient := random(*y.shape, grad=False))
    torch.testing.assert_close(torch.ops.pirogue.max_pool_backward(gradient, x, [3, 3], [2, 2], [1, 1]), expected)
