"""How the back end meets PyTorch: its name, layouts, aliases, symbolic sizes and fallbacks."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from test_torch_support import assert_follows_eager, assert_same, compiled, compiling, random
from torch.fx.experimental.proxy_tensor import make_fx

from pirogue.torch_backend import _segment, backend
from pirogue.torch_backend._partition import compile_graph


def test_the_entry_point_names_the_back_end():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    group, name, value = re.search(r'\[project\.entry-points\.(\w+)\]\n(\w+) = "(.+)"', project).groups()
    assert (group, name) == ("torch_dynamo_backends", "pirogue")
    assert importlib.metadata.EntryPoint(name, value, group).load() is backend


def test_importing_pirogue_does_not_import_pytorch():
    subprocess.run([sys.executable, "-c", "import pirogue, sys; assert 'torch' not in sys.modules"], check=True)


def test_options_reach_the_graph():
    with compiling() as models:
        compiled(lambda x: x.exp() + 1, options={"backends": ["reference"]})(torch.ones(99))
    assert "reference" in models[0].plan()
    assert "llvm" not in models[0].plan()
    with pytest.raises(Exception, match="there is no option 'speed'"):
        compiled(lambda x: x + 1, options={"speed": 11})(torch.ones(2))


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "reduce-overhead"},
        {"mode": "max-autotune"},
        {"name": "increment"},
        {"options": {"triton.cudagraphs": True, "max-autotune": True, "threads": 1}},
    ],
)
def test_inductors_settings_are_accepted(settings):
    with compiling():
        assert compiled(lambda x: x + 1, **settings)(torch.ones(2)).tolist() == [2, 2]


def test_results_have_the_strides_of_eager_mode():
    def function(image, matrix):
        return image.relu(), matrix.T * 2, (matrix + 1)[:, ::2], matrix.sum(0).expand(2, -1), matrix.T.contiguous()

    inputs = random(2, 3, 4, 5, grad=False).contiguous(memory_format=torch.channels_last), random(3, 4)
    with compiling():
        torch.testing.assert_close(compiled(function)(*inputs), function(*inputs), check_stride=True)


def test_inputs_may_have_gaps_or_overlap():
    def function(gaps, repeats):
        return gaps * repeats + gaps.as_strided((2, 2), (1, 3)).sum()

    inputs = random(5, 8, grad=False)[1:4, 1::2], random(4, grad=False).expand(3, 4)
    with compiling("aten.as_strided.default"):
        torch.testing.assert_close(compiled(function)(*inputs), function(*inputs))


def test_dense_tensors_pass_with_no_copy():
    calls = []

    class Spy(_segment.DLPackCaller):
        def run(self, inputs, *rest):
            lent = [torch.from_dlpack(each) for each in inputs]
            given = [torch.from_dlpack(each) for each in super().run([*map(torch.to_dlpack, lent)], *rest)]
            calls.append((lent, given))
            return [*map(torch.to_dlpack, given)]

    x = random(2, 3, 4, dtype=torch.bfloat16, grad=False).permute(2, 0, 1)
    with compiling(), mock.patch.object(_segment, "DLPackCaller", Spy):
        result = compiled(lambda x: x * 2)(x)
    [([lent], [given])] = calls
    assert lent.is_contiguous()
    assert (lent.data_ptr(), given.data_ptr()) == (x.data_ptr(), result.data_ptr())
    torch.testing.assert_close(result, x * 2)


def test_results_alias_only_what_they_do_in_eager_mode():
    def function(x):
        doubled = x * 2
        return x[1:], doubled, doubled.view(-1), x.clone(), doubled.clone(), x * 2, torch.zeros(3), torch.zeros(3)

    def written_twice(each):
        x = torch.ones(2, 3)
        calls = [each(x), each(x)]
        for amount, result in enumerate(calls[0] + calls[1]):
            result += amount
        return x, calls

    with compiling():
        torch.testing.assert_close(written_twice(compiled(function)), written_twice(function))


def test_inputs_are_mutated_and_results_may_be():
    def function(x, weight, total):
        total[1:].add_(x.detach()[0, 0])
        return x @ weight, x.var(0)

    def then_written(each):
        return lambda *inputs: [result.mul_(2) for result in each(*inputs)]

    with compiling():
        assert_same(
            then_written(compiled(function)), then_written(function), (random(2, 3, 4), random(4, 2), torch.ones(3, 4))
        )


def test_several_forward_calls_may_precede_a_backward_one():
    def thrice(each):
        return lambda x: each(each(each(x * 1)))

    def function(x):
        return (x @ x).tanh()

    with compiling():
        assert_same(thrice(compiled(function)), thrice(function), (random(3, 3),))


def test_one_model_serves_all_sizes():
    def function(x, weight, count):
        rows = x.flatten(0, 1) @ weight
        return rows.view(x.shape[0], -1).softmax(1)[:, :count] / x.shape[1] ** 0.5 + count, x.shape[0] * count // 2

    found = compiled(function, dynamic=True)
    with compiling() as models:
        for batch, length, count in ((2, 5, 6), (7, 3, 2), (3, 9, 11)):
            assert_same(found, function, (random(batch, length, 4), random(4, 8), count))
    assert len(models) == 2


@torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True)
def test_sizes_may_depend_on_data():
    def function(x):
        return x[x > 0].exp() * x.max().item()

    found = compiled(function)
    with compiling("aten.index.Tensor"):
        for x in (random(6, grad=False), -torch.ones(6), torch.eye(6)[0]):
            assert_same(found, function, (x,))


def test_a_missing_op_runs_in_pytorch_and_is_named_once(caplog):
    def function(x):
        return (x.exp().lgamma() * 2).exp().lgamma() + x

    with compiling("aten.lgamma.default") as models:
        for size in (3, 4):
            assert_same(compiled(function, dynamic=False), function, (torch.rand(size),))
    assert len(models) == 6
    assert caplog.text.count("aten.lgamma.default runs in PyTorch") == 1


def test_a_use_that_pirogue_would_get_wrong_is_declined():
    def function(x):
        return x + 1, F.avg_pool2d(x, 2, ceil_mode=True), torch.fft.fft(x).real * 2

    falls_back = (
        "aten.avg_pool2d.default",
        "aten._fft_r2c.default",
        "aten.view_as_real.default",
    )
    assert_follows_eager(function, torch.ones(1, 3, 3), falls_back=falls_back)


def test_no_op_moves_across_a_write():
    def function(buffer):
        before = (buffer * 2).lgamma() + buffer
        buffer.add_(1)
        return before, buffer * 3

    with compiling("aten.lgamma.default", "aten.add_.Tensor"):
        module = compile_graph(make_fx(function, tracing_mode="fake")(torch.ones(3)), {})
        assert_same(module, function, (torch.arange(1.0, 4),))
