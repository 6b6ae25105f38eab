"""Seeded random decoders agree with the unfused reference: in plain runs, in sessions, and in loops in the graph."""

import os
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue
from tests.python.decoders import Config, decoder

# Set the variable for a longer search.
SEEDS = range(int(os.environ.get("PIROGUE_DECODERS", "12")))
LONGEST = 80


@dataclass
class Case:
    config: Config
    model: pirogue.Model
    reference: pirogue.Model
    prompt: int
    # For all that may be read. Some rows have padding on the left.
    tokens: np.ndarray
    mask: np.ndarray

    def inputs(self, start, end, tokens=None):
        positions = np.maximum(self.mask.cumsum(1) - 1, 0)
        ids = self.tokens if tokens is None else tokens
        return {
            "input_ids": ids[:, start:end],
            "attention_mask": self.mask[:, :end],
            "position_ids": positions[:, start:end],
        }

    def plain_runs(self, model, spans, tokens=None):
        """The outputs of each call, with `present` passed back as `past`."""
        cache = self.config.empty_cache(len(self.tokens))
        for start, end in spans:
            outputs = model.run({**self.inputs(start, end, tokens), **cache})
            cache = dict(zip(cache, outputs[1:], strict=True))
            yield outputs

    def spans(self):
        """The prompt, then single tokens, no token, a few at once, and enough to outgrow the cache's capacity."""
        ends = self.prompt + np.cumsum([0, 1, 1, 0, 3, 1, 21, 1])
        return list(zip([0, *ends], ends, strict=False))


def case_of(config):
    noise, onnx = np.random.default_rng(config.seed), decoder(config)
    batch, prompt = noise.choice([1, 1, 2, 3]), noise.choice([1, 2, 7, 19, 40])
    mask = (np.arange(LONGEST) >= noise.integers(0, prompt, (batch, 1)) * noise.integers(2)).astype(np.int64)
    models = pirogue.load_bytes(onnx, threads=2), pirogue.load_bytes(onnx, optimize=False, backends=[])
    return Case(config, *models, prompt, noise.integers(0, config.vocabulary, (batch, LONGEST)), mask)


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    return case_of(Config.of_seed(request.param))


def assert_agree(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.isfinite(theirs).all()
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def greedy_loop(case, has_prefill):
    """A model from a prompt to `count` more tokens, and the logits that chose them."""
    graph = pirogue.Graph(threads=2)
    prompt, mask = (graph.input(name, "int64", [None, None]) for name in ("prompt", "mask"))
    count, config = graph.input("count", "int64", []), case.config
    positions = graph.op("tensor.max", graph.op("tensor.scan", mask, kind="sum", axis=1) - 1, 0)
    empty = config.empty_cache(len(case.tokens))

    def step(tokens, scores, *cache):
        start, end = cache[0].size(2), tokens.size(1)
        inputs = {
            "input_ids": tokens[:, start:],
            "attention_mask": mask[:, :end],
            "position_ids": positions[:, start:end],
        }
        logits, *cache = graph.call(case.model, inputs | dict(zip(empty, cache, strict=True)))
        tokens = graph.op("tensor.concat", tokens, logits[:, -1].argmax(1), axis=1)
        return tokens, graph.op("tensor.concat", scores, logits[:, -1:], axis=1), *cache

    no_scores = np.zeros((len(case.tokens), 0, config.vocabulary), np.float32)
    state = prompt, *map(graph.constant, (no_scores, *empty.values()))
    state = step(*state) if has_prefill else state
    tokens, scores, *_ = graph.while_loop(lambda _, scores, *cache: scores.size(1) < count, step, state)
    return graph.compile({"tokens": tokens, "scores": scores})


def loop_inputs(case, count):
    return {"prompt": case.tokens[:, : case.prompt], "mask": case.mask, "count": np.array(count)}


def test_plain_runs_and_a_session(case):
    session, spans = case.model.session(), case.spans()
    runs = zip(spans, case.plain_runs(case.model, spans), case.plain_runs(case.reference, spans), strict=True)
    for span, plain, expected in runs:
        assert_agree(plain, expected)
        assert_agree(session.run(case.inputs(*span)), expected[:1])
    held = session.state()
    assert_agree([held[name] for name in case.config.empty_cache(0)], expected[1:])


def test_a_reordered_fork(case):
    session, prompt, token = case.model.session(), (0, case.prompt), (case.prompt, case.prompt + 1)
    _, (expected, *_) = case.plain_runs(case.reference, [prompt, token])
    session.run(case.inputs(*prompt))
    fork, rows = session.fork(), [len(case.tokens) - 1, 0, 0]
    fork.reorder(rows)
    assert_agree(fork.run({name: value[rows] for name, value in case.inputs(*token).items()}), [expected[rows]])
    assert_agree(session.run(case.inputs(*token)), [expected])


def test_a_loop_in_the_graph(case):
    has_prefill = case.config.seed % 3 == 0
    loop = greedy_loop(case, has_prefill)
    for count in (20, int(has_prefill), 2):
        tokens, scores = loop.run(loop_inputs(case, count))
        assert_array_equal(tokens, np.hstack([case.tokens[:, : case.prompt], scores.argmax(2)]))
        assert scores.shape[1] == count
        # The reference is given the loop's tokens, so that a near tie cannot part them.
        ends = range(case.prompt, case.prompt + count)
        runs = case.plain_runs(case.reference, zip([0, *ends], ends, strict=False), tokens)
        assert_agree(scores.swapaxes(0, 1), [logits[:, -1] for logits, *_ in runs])


@pytest.mark.parametrize("seed", [1, 6])
def test_a_saved_loop_gives_the_same_tokens(seed, tmp_path):
    case = case_of(Config.of_seed(seed))
    loop, inputs = greedy_loop(case, has_prefill=seed == 6), loop_inputs(case, 9)
    tokens, scores = loop.run(inputs)
    for suffix in (".onnx", ".pdmodel", ".json", ".pir"):
        path = tmp_path / suffix[1:] / f"loop{suffix}"
        path.parent.mkdir()
        loop.save(path)
        assert_agree(pirogue.load(path).run(inputs), [tokens, scores])
    assert_agree(onnxruntime.InferenceSession(tmp_path / "onnx/loop.onnx").run(None, inputs), [tokens, scores])


def test_the_reference_agrees_with_onnx_runtime(case):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 3
    inputs = case.inputs(0, case.prompt) | case.config.empty_cache(len(case.tokens))
    peer = onnxruntime.InferenceSession(decoder(case.config), options)
    assert_agree(case.reference.run(inputs), peer.run(None, inputs))
