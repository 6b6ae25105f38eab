"""Sessions: carried outputs, caches, forks and beams."""

import copy
import os
import pickle
import re
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue

HEADS, WIDTH = 2, 4
PAST, ENCODED = "past_key_values.0.key", "past_key_values.0.encoder.key"
noise = np.random.default_rng(0)


def random(*shape):
    return noise.standard_normal(shape, np.float32)


def from_text(text, **options):
    return pirogue.load_bytes(f"pir 1\n{text}".encode(), **options)


def fails(message):
    return pytest.raises(pirogue.Error, match=re.escape(message))


def spin(graph, pull):
    """1, after halving `pull` until it is small, which an infinity never is."""
    return (graph.while_loop(lambda left: left > 1, lambda left: left / 2, pull) <= 1).astype("float32")


def cache_model(batch="B", **options):
    """Appends `x` to a cache, and sums that with a weight for each position. `pull` is read after the append."""
    graph = pirogue.Graph(**options)
    x = graph.input("x", "float32", [batch, HEADS, None, WIDTH])
    present = graph.op("tensor.concat", graph.input(PAST, "float32", [batch, HEADS, None, WIDTH]), x, axis=2)
    positions = graph.op("tensor.iota", present.size(2)).astype("float32") + 1
    y = (present * positions[:, None]).reduce("sum", [2])
    pull = graph.input("pull", "float32", []) + y.reduce("max") * 0
    return graph.compile({"y": y * spin(graph, pull), "present.0.key": present})


def summed(cache):
    return (cache * np.arange(1, cache.shape[2] + 1)[:, None]).sum(2, keepdims=True)


def step(session, cache, length=1):
    """Appends to both the session and `cache`, checks the answer, and gives the longer cache."""
    x = random(len(cache), HEADS, length, WIDTH)
    cache = np.concatenate([cache, x], 2)
    (y,) = session.run({"x": x, "pull": 0})
    assert_allclose(y, summed(cache), rtol=1e-4, atol=2e-3)
    return cache


def empty(batch):
    return random(batch, HEADS, 0, WIDTH)


@pytest.fixture(scope="module", params=[{}, {"optimize": False, "backends": []}], ids=["optimised", "plain"])
def cached(request):
    return cache_model(**request.param)


@pytest.fixture(scope="module")
def recurrent():
    """As Silero's, the state has its batch on axis 1, and no size is named."""
    graph = pirogue.Graph()
    x, state = graph.input("x", "float32", [None, WIDTH]), graph.input("state", "float32", [2, None, WIDTH])
    after = graph.op("tensor.tanh", state * 0.5 + x * graph.input("gain", "float32", [WIDTH]))
    return graph.compile({"after": after, "y": after[0] + after[1]})


def test_carries_a_recurrent_state_with_its_batch_on_axis_1(recurrent):
    session, state, gain = recurrent.session({"after": "state"}), np.zeros((2, 3, WIDTH), np.float32), random(WIDTH)
    assert [port.name for port in (*session.inputs, *session.outputs)] == ["x", "gain", "y"]
    session.set_state({"gain": gain})
    for rows in ([0, 1, 2], [2, 0, 0, 1], [3], [0, 0]):
        x = random(state.shape[1], WIDTH)
        state, y = recurrent.run({"x": x, "state": state, "gain": gain})
        assert_array_equal(session.run({"x": x})[0], y)
        session.reorder(rows)
        state = state[:, rows]
        assert_array_equal(session.state("state")["state"], state)
    assert_array_equal(session.state()["gain"], gain)


def test_a_given_input_takes_the_place_of_a_held_one(recurrent):
    session, inputs = recurrent.session({"after": "state"}), {"x": random(1, WIDTH), "gain": random(WIDTH)}
    session.set_state({"gain": np.zeros(WIDTH, np.float32)})
    session.run(inputs)
    inputs["state"] = random(2, 1, WIDTH)
    after, y = recurrent.run(inputs)
    assert_array_equal(session.run(inputs)[0], y)
    inputs["state"][:] = 0
    assert_array_equal(session.state()["state"], after)
    assert not session.state()["gain"].any()


def test_the_batch_of_a_time_major_input_is_found():
    graph = pirogue.Graph()
    x, h = graph.input("x", "float32", [None, "B", WIDTH]), graph.input("h", "float32", ["B", WIDTH])
    session = graph.compile({"next": h + x.reduce("sum", [0])[0]}).session({"next": "h"})
    assert session.run({"x": np.ones((5, 2, WIDTH), np.float32)}) == []
    assert_array_equal(session.state()["h"], np.full((2, WIDTH), 5))


def test_pairs_present_with_past_and_outgrows_its_capacity(cached):
    session, cache = cached.session(), empty(2)
    assert session.carries == {"present.0.key": PAST}
    for length in (3, 0, *[1] * 50, 70, 1):
        cache = step(session, cache, length)
    assert_array_equal(session.state()[PAST], cache)
    session.reset()
    assert session.state() == {}
    step(session, empty(3))


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_a_cache_with_a_fixed_batch_starts_empty(precision):
    session = cache_model(2, precision=precision).session()
    x = np.arange(2 * HEADS * 3 * WIDTH, dtype=np.float32).reshape(2, HEADS, 3, WIDTH)
    session.run({"x": x, "pull": 0})
    session.reorder([1, 0])
    assert_array_equal(session.state()[PAST], x[::-1])
    with fails(f'input "{PAST}" must be f32[2, '):
        session.reorder([0])


def test_forks_go_their_own_ways(cached):
    session = cached.session()
    cache = step(session, empty(2), 5)
    sessions = [session, session.fork(), copy.copy(session), copy.deepcopy(session)]
    sessions.append(pickle.loads(pickle.dumps(session)))
    caches = [cache] * len(sessions)
    for _ in range(25):
        caches = [step(each, own) for each, own in zip(sessions, caches, strict=True)]
    for each, own in zip(sessions, caches, strict=True):
        assert_array_equal(each.state()[PAST], own)


def test_reorders_with_repeats_growth_and_shrinkage(cached):
    session = cached.session()
    first = cache = step(session, empty(2), 3)
    before = session.fork()
    for rows in ([1, 0], [0, 1], [1, 1, 0, 1, 0], [4, 2], np.array([1]), [0, 0, 0]):
        session.reorder(rows)
        cache = step(session, cache[rows])
    for rows, message in (([0, 3], "no row 3"), ([-1], "no row -1"), ([], "no rows")):
        with fails(message):
            session.reorder(rows)
    assert_array_equal(session.state()[PAST], cache)
    step(before, first)


def test_reorders_a_cache_that_grows_along_axis_0():
    graph = pirogue.Graph()
    past, x = (graph.input(name, "float32", [None, "B", WIDTH]) for name in ("past", "x"))
    session = graph.compile({"all": graph.op("tensor.concat", past, x)}).session({"all": "past"})
    first, second = random(3, 2, WIDTH), random(1, 3, WIDTH)
    session.run({"x": first})
    session.reorder([1, 0, 1])
    session.run({"x": second})
    assert_array_equal(session.state()["past"], np.concatenate([first[:, [1, 0, 1]], second]))


def merged_decoder():
    """As optimum's: the first call makes the cross-attention's cache, and the later ones give a placeholder for it."""
    graph = pirogue.Graph()
    x, states = (graph.input(name, "float32", [None, HEADS, None, WIDTH]) for name in ("x", "states"))
    past, encoded = (graph.input(name, "float32", [None, HEADS, None, WIDTH]) for name in (PAST, ENCODED))

    def later():
        present = graph.op("tensor.concat", past, x, axis=2)
        return present.reduce("sum", [2]) + encoded.reduce("sum", [2]), present, empty(0)

    def first():
        return x.reduce("sum", [2]) + (states * 2).reduce("sum", [2]), x, states * 2

    y, present, cross = graph.cond(graph.input("use_cache_branch", "bool", [1]), later, first)
    return graph.compile({"y": y, "present.0.key": present, "present.0.encoder.key": cross})


def test_a_merged_decoder_gets_its_flag_and_keeps_its_cross_attention_cache():
    session, states, cache = merged_decoder().session(), random(2, HEADS, 6, WIDTH), empty(2)
    assert [port.name for port in session.inputs] == ["x", "states"]
    session.set_state({"states": states})
    for rows in ([0, 1], [1, 1, 0], [2], [0]):
        cache = np.concatenate([cache, random(len(cache), HEADS, 1, WIDTH)], 2)
        (y,) = session.run({"x": cache[:, :, -1:]})
        assert_allclose(y[:, :, 0], cache.sum(2) + 2 * states.sum(2), atol=1e-5)
        session.reorder(rows)
        cache, states = cache[rows], states[rows]
    given = random(1, HEADS, 3, WIDTH)
    session.run({"x": cache[:, :, -1:], ENCODED: given})
    kept = given.copy()
    given[:] = 0
    assert_array_equal(session.state()[ENCODED], kept)


COUNTER = """program(%x: f32[N], %past: f32[M], %by: f32[], %at: i64[]) -> ("y", "all") {
  cf.default %by {value = dense<f32[], [1]>}
  %count = cf.state {name = "count", value = dense<f32[], [0]>}
  %next = tensor.add %count, %by
  cf.set_state %count, %next
  %all = tensor.concat %past, %x
  %picked = tensor.gather %all, %at
  %y = tensor.add %picked, %next
  cf.return %y, %all
}"""


@pytest.mark.parametrize("optional", [{}, {"by": 1}], ids=["usual", "specialised"])
def test_each_session_has_its_own_state_variables(optional):
    model = from_text(COUNTER)
    model.set_state({"count": np.float32(10)})
    session, inputs = model.session({"all": "past"}), {"x": [100], "at": -1, **optional}
    assert session.run(inputs) == [111]
    fork = session.fork()
    assert session.run({"x": [200], "at": 0, "by": 5}) == [116]
    assert session.run(inputs) == [117]
    assert fork.run(inputs) == [112]
    assert pickle.loads(pickle.dumps(fork)).run(inputs) == [113]
    with fails("out of range"):
        session.run({**inputs, "at": 9, "count": np.float32(50)})
    assert session.state()["count"] == 17
    assert_array_equal(session.state()["past"], [100, 200, 100])
    assert session.run({**inputs, "count": np.float32(50)}) == [151]
    assert model.state()["count"] == 10
    session.reset()
    assert session.run(inputs) == [111]


def test_carries_to_an_optional_input():
    session = from_text(COUNTER).session({"y": "by"})
    for _ in range(4):
        session.run({"x": [0], "past": [], "at": 0})
    assert session.state("count") == {"count": 8}


def test_a_failed_or_interrupted_call_leaves_it_as_it_was(cached):
    session, interrupt = cached.session(), pirogue.Interrupt()
    cache = step(session, empty(2), 4)
    endless = {"x": random(2, HEADS, 1, WIDTH), "pull": np.inf}
    interrupt.set()
    for inputs, limits, message in (
        (endless, {"max_trips": 10}, "limit of 10 trips"),
        (endless, {"timeout": 0.02}, "deadline"),
        (endless, {"interrupt": interrupt}, "interrupted"),
        ({**endless, "x": random(3, HEADS, 1, WIDTH)}, {}, "axis 0"),
        ({**endless, "x": np.zeros((2, HEADS, 1, WIDTH))}, {}, 'input "x" must have dtype f32'),
        ({**endless, "z": 1}, {}, 'there is no input "z"'),
        ({"pull": 0}, {}, 'input "x" is missing'),
    ):
        with fails(message):
            session.run(inputs, **limits)
        cache = step(session, cache)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(endless)
    step(session, cache)


def test_caches_count_against_the_memory_limit_until_they_are_dropped():
    model, x = cache_model(memory_limit=4 << 20), np.ones((64, HEADS, 20, WIDTH), np.float32)

    def fill(session):
        with fails("memory limit"):
            for count in range(1000):  # noqa: B007
                session.run({"x": x, "pull": 0})
        assert session.state()[PAST].shape[2] == 20 * count
        return count

    session = model.session()
    alone = fill(session)
    with fails("memory limit"):
        session.reorder([0] * 1000)
    assert fill(model.session()) < alone
    session.reset()
    assert fill(session) >= alone - 1 > 10


def test_bad_carries_are_named(recurrent):
    for carry, message in (
        ({"nothing": "state"}, 'there is no output "nothing" to carry; the model gives "after", "y"'),
        ({"after": "nowhere"}, 'there is no input "nowhere" to carry to'),
        ({"after": "state", "y": "state"}, 'two outputs are carried to "state"'),
        ({"y": "state"}, 'cannot be carried to input "state"'),
    ):
        with fails(message):
            recurrent.session(carry)
    with fails('output "y" is f32[], and cannot be carried to input "at", which is i64[]'):
        from_text(COUNTER).session({"y": "at"})
    for carry in ("after=state", {"after": 0}):
        with pytest.raises(TypeError, match="carry is a dict"):
            recurrent.session(carry)


def test_bad_state_is_named_and_changes_nothing(recurrent):
    session = recurrent.session({"after": "state"})
    for values, message in (
        ({"zeal": 1}, 'there is no input or state variable "zeal"'),
        ({"state": np.zeros((2, 1, WIDTH))}, 'input "state" must have dtype f32, found f64'),
        ({"state": random(3, 1, WIDTH)}, 'input "state" must be f32[2, '),
        ({"state": random(2, WIDTH)}, 'input "state" must be f32[2, '),
    ):
        with fails(message):
            session.set_state({"gain": random(WIDTH), **values})
    assert session.state() == {}
    with fails('the session holds no "state"'):
        session.state("state")
    with pytest.raises(TypeError, match=re.escape("keys ['x', 'gain']")):
        session.run([1])
