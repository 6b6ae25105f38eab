"""Inputs that a graph mutates are updated in their own memory."""

import copy

import pytest
import torch
from test_torch_support import compiled, compiling, random
from torch import nn

import pirogue
from pirogue.torch_backend import backend


def assert_mutates_alike(function, make_inputs, variables, falls_back=(), calls=2, **settings):
    found, wanted = make_inputs(), make_inputs()
    with compiling(*falls_back) as models:
        each = compiled(function, **settings)
        results = [(each(*found), function(*wanted)) for _ in range(calls)]
    torch.testing.assert_close(*zip(*results, strict=True), equal_nan=True)
    torch.testing.assert_close(found, wanted, equal_nan=True)
    assert sum(model.plan().count("  cf.set_state") for model in models) == variables


@pytest.mark.parametrize(
    ("make", "states"),
    [
        (lambda parameters: torch.optim.AdamW(parameters, 0.1), 4),
        (lambda parameters: torch.optim.Adam(parameters, 0.1, amsgrad=True, foreach=True), 5),
        (lambda parameters: torch.optim.SGD(parameters, 0.1), 1),
    ],
)
def test_an_optimizer_steps_in_place(make, states):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Linear(40, 50)).to(memory_format=torch.channels_last)
    twin = copy.deepcopy(model)
    optimizers = make(model.parameters()), make(twin.parameters())
    addresses = [each.data_ptr() for each in model.parameters()]
    with compiling() as models:
        steps = torch.compile(optimizers[0].step, backend=backend), optimizers[1].step
        for _ in range(3):
            for one, other in zip(model.parameters(), twin.parameters(), strict=True):
                one.grad = torch.randn_like(one)
                other.grad = one.grad.clone()
            for step in steps:
                step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(*(each.state_dict()["state"] for each in optimizers), rtol=1e-4, atol=1e-5)
    assert addresses == [each.data_ptr() for each in model.parameters()]
    assert models[-1].outputs == ()
    assert models[-1].plan().count("  cf.set_state") == 4 * states


def test_lists_of_tensors_are_compiled():
    def function(xs, ys):
        torch._foreach_addcdiv_(xs, ys, torch._foreach_maximum(ys, 0.5), [2, -3])
        torch._foreach_add_(ys, torch._foreach_pow(0.5, xs), alpha=2)
        return torch._foreach_norm(torch._foreach_minimum(xs, ys), 1)

    def make():
        return [torch.tensor([1, float("nan"), -2]), torch.ones(2, 2)], [torch.arange(3.0), -torch.ones(2, 2)]

    assert_mutates_alike(function, make, 4)


def test_results_keep_the_values_from_before_and_after():
    def function(x, y):
        before = x.clone()
        x.mul_(y)
        y.copy_(before)
        return before, x + 0, y.clone(), x.max()

    assert_mutates_alike(function, lambda: (random(300, 70, grad=False), torch.full((300, 70), 2.0)), 2)


def test_an_update_may_read_other_elements_than_it_writes():
    def function(x, y):
        x.copy_(x.T + y.flip(0))
        y.copy_(y.roll(1))

    assert_mutates_alike(function, lambda: (random(70, 70, grad=False), torch.arange(70.0)), 2)


@pytest.mark.parametrize(
    ("make", "variables"),
    [
        (lambda: torch.arange(101.0)[1:], 1),
        (lambda: torch.arange(24).view(2, 3, 4).permute(2, 0, 1), 1),
        (lambda: torch.tensor([float("nan"), float("inf"), 1], dtype=torch.bfloat16), 1),
        (lambda: torch.tensor(1.0), 1),
        (lambda: torch.ones(0, 3), 1),
        (lambda: torch.arange(24.0).view(4, 6)[:, :3], 0),
    ],
)
def test_any_tensor_is_updated_and_nothing_around_it(make, variables):
    def function(x, y):
        x.mul_(3)
        return y * 2

    found, wanted = make(), make()
    with compiling() as models:
        compiled(function)(found, torch.ones(2))
    function(wanted, torch.ones(2))
    torch.testing.assert_close(*(x if x._base is None else x._base for x in (found, wanted)), equal_nan=True)
    assert sum(model.plan().count("  cf.set_state") for model in models) == variables


def test_open_sizes_are_copied_back():
    def function(x, count):
        x.add_(1)
        count.add_(x.sum())

    assert_mutates_alike(function, lambda: (torch.ones(3, 4), torch.zeros(())), 1, dynamic=True)


def test_an_op_in_pytorch_reads_the_old_value():
    def function(x):
        result = (x * 2).lgamma() + x.lgamma()
        x.add_(1)
        return result.lgamma()

    assert_mutates_alike(function, lambda: (torch.arange(2.0, 5),), 1, falls_back=["aten.lgamma.default"])


def test_a_view_that_pytorch_makes_is_read_before_the_update():
    def function(x):
        x.copy_(x + x.as_strided((40,), (1,), 40))

    falls_back = ["aten.as_strided.default"]
    assert_mutates_alike(function, lambda: (torch.arange(1600.0).view(40, 40),), 0, falls_back=falls_back)


def test_a_result_that_is_a_view_sees_the_update():
    x = torch.ones(4)
    with compiling():
        same, part = compiled(lambda x: (x.add_(1), x[1:]))(x)
    x += 1
    assert (x.tolist(), same.tolist(), part.tolist()) == ([3] * 4, [3] * 4, [3] * 3)


def test_a_call_that_fails_changes_nothing():
    def function(cache, count, row, index):
        count.add_(1)
        cache[1] = row
        return row[index]

    cache, count, row = torch.zeros(3, 4), torch.zeros(()), torch.ones(4)
    with compiling():
        each = compiled(function)
        with pytest.raises(pirogue.Error, match="9"):
            each(cache, count, row, torch.tensor([9]))
        assert (cache.sum(), count) == (0, 0)
        each(cache, count, row, torch.tensor([1]))
    assert (cache.sum(1).tolist(), count) == ([0, 4, 0], 1)


def test_autograd_notices_an_update():
    weight = random(3)
    loss = (weight * weight).sum()
    with compiling(), torch.no_grad():
        compiled(lambda x: x.mul_(2).sum())(weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
