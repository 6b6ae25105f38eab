"""Fine-tuning a loaded model: its weights as state, losses, optimizers, and saving the result."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue
from pirogue import training

NOISE = np.random.default_rng(0)
SHAPES = {"filter": (4, 2, 3, 3), "scale": (4,), "shift": (4,), "mean": (4,), "variance": (4,), "head/w:0": (4, 3)}
WEIGHTS = {name: NOISE.uniform(0.5 if name == "variance" else -1, 1, shape) for name, shape in SHAPES.items()}
TRAINED = {"filter", "scale", "shift", "head/w:0"}
X, LABELS = NOISE.normal(1, 2, (5, 2, 4, 4)), np.int64([0, 2, 1, 1, 0])


def network(dtype=np.float64, as_inputs=False):
    name = {np.float64: "double", np.float32: "float", np.float16: "float16"}[dtype]
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
    net ({name}[N, 2, 4, 4] x) => ({name}[N, 3] y) {{
      c = Conv(x, filter)
      n = BatchNormalization(c, scale, shift, mean, variance)
      t = Tanh(n)
      p = ReduceMean<axes = [2, 3], keepdims = 0>(t)
      y = MatMul(p, "head/w:0")
    }}""")
    model.metadata_props.add(key="character", value="abc")
    for key, value in WEIGHTS.items():
        tensor = onnx.numpy_helper.from_array(value.astype(dtype), key)
        model.graph.initializer.append(tensor)
        if as_inputs:
            model.graph.input.append(onnx.helper.make_tensor_value_info(key, tensor.data_type, value.shape))
    return pirogue.load_bytes(model.SerializeToString())


@pytest.fixture(scope="module", params=["onnx", "defaults", "pdmodel", "json"])
def model(request, tmp_path_factory):
    if request.param in ("onnx", "defaults"):
        return network(as_inputs=request.param == "defaults")
    path = tmp_path_factory.mktemp("net") / f"net.{request.param}"
    network().frozen().save(path)
    return pirogue.load(path)


def convolved(weights, x):
    return np.einsum(
        "nchwij,ocij->nohw", np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)), weights["filter"]
    )


def scores(weights, x=X, batch_norm="frozen"):
    c = convolved(weights, x).transpose(0, 2, 3, 1)
    frozen = weights["mean"], weights["variance"]
    mean, variance = frozen if batch_norm == "frozen" else (c.mean((0, 1, 2)), c.var((0, 1, 2)))
    normal = (c - mean) / np.sqrt(variance + np.float32(1e-5)) * weights["scale"] + weights["shift"]
    return np.tanh(normal).mean((1, 2)) @ weights["head/w:0"]


def cross_entropy(logits, labels):
    return np.mean(np.log(np.exp(logits).sum(-1)) - np.take_along_axis(logits, labels[..., None], -1)[..., 0])


def finite_differences(loss, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(loss(x + step) - loss(x - step)) / 2e-6 for step in steps], x.shape)


def step_of(model, dtype="float64", rate=1.0, **tuning):
    graph = pirogue.Graph()
    weights = graph.tune(model, **tuning)
    (y,) = graph.call(model, {"x": graph.input("x", dtype, ["N", 2, 4, 4])})
    loss = training.cross_entropy(y, LABELS)
    training.sgd(loss, weights, rate)
    return graph.compile({"loss": loss})


def test_weights_have_their_names_in_the_file(model):
    weights = model.weights()
    assert weights.keys() == WEIGHTS.keys()
    for name, value in weights.items():
        assert_array_equal(value, WEIGHTS[name])
        value[...] = 0
    assert_allclose(model.run({"x": X})[0], scores(WEIGHTS))


@pytest.mark.parametrize("batch_norm", ["frozen", "trained"])
def test_a_step_follows_finite_differences(model, batch_norm):
    step = step_of(model, batch_norm=batch_norm)
    assert_allclose(step.run({"x": X})[0], cross_entropy(scores(WEIGHTS, X, batch_norm), LABELS))
    state = step.state()
    assert state.keys() == (TRAINED if batch_norm == "frozen" else WEIGHTS.keys())
    for name in TRAINED:
        expected = finite_differences(
            lambda value, name=name: cross_entropy(scores(WEIGHTS | {name: value}, X, batch_norm), LABELS),
            WEIGHTS[name],
        )
        assert_allclose(WEIGHTS[name] - state[name], expected, atol=1e-7)


def test_running_statistics_follow_each_call():
    graph, model = pirogue.Graph(), network()
    graph.tune(model, [], batch_norm="trained")
    step = graph.compile({str(i): graph.call(model, {"x": x})[0] for i, x in enumerate((X, 2 * X))})
    step.run()
    for name, statistic in {"mean": np.mean, "variance": np.var}.items():
        first, second = (statistic(convolved(WEIGHTS, x), (0, 2, 3)) for x in (X, 2 * X))
        assert_allclose(step.state()[name], (WEIGHTS[name] * 0.9 + first * 0.1) * 0.9 + second * 0.1, rtol=1e-5)


def test_only_the_chosen_weights_change_also_inside_a_loop():
    graph, model = pirogue.Graph(), network()
    weights = graph.tune(model, "shift")
    _, total = graph.while_loop(
        lambda i, _: i < 2, lambda i, y: (i + 1, y + graph.call(model, {"x": X})[0].reduce("sum")), (0, np.float64(0))
    )
    training.sgd(total, weights, 1.0)
    step = graph.compile({"total": total})
    step.run()
    expected = finite_differences(lambda value: 2 * scores(WEIGHTS | {"shift": value}).sum(), WEIGHTS["shift"])
    assert step.state().keys() == {"shift"}
    assert_allclose(WEIGHTS["shift"] - step.state()["shift"], expected, rtol=1e-6)


@pytest.mark.parametrize("suffix", [".onnx", ".pdmodel", ".json", ".pir"])
def test_the_tuned_model_is_saved_under_its_old_names(tmp_path, suffix):
    model, x = network(np.float32), np.float32(X)
    graph = pirogue.Graph()
    weights = graph.tune(model, batch_norm="trained")
    loss = training.cross_entropy(graph.call(model, {"x": x})[0], LABELS)
    training.adam(loss, weights, 0.05)
    step = graph.compile({"loss": loss})
    losses = [step.run()[0] for _ in range(20)]
    assert losses[-1] < 0.8 * losses[0]

    model.frozen(step.state()).save(path := tmp_path / f"tuned{suffix}")
    saved = pirogue.load(path)
    assert ([port.name for port in saved.inputs], [port.name for port in saved.outputs]) == (["x"], ["y"])
    for name in WEIGHTS:
        assert_array_equal(saved.weights()[name], step.state()[name])
    assert_allclose(saved.run({"x": x})[0], scores(step.state()), atol=1e-5)
    assert_allclose(model.run({"x": x})[0], scores(WEIGHTS), atol=1e-5)
    if suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        assert session.get_modelmeta().custom_metadata_map == {"character": "abc"}
        assert_allclose(session.run(["y"], {"x": x})[0], scores(step.state()), atol=1e-5)


def test_half_weights_are_trained_in_f32():
    model = network(np.float16)
    step = step_of(model, "float16", rate=1e-6)
    step.run({"x": np.float16(X)})
    trained, first = step.state()["shift"], np.float16(WEIGHTS["shift"])
    assert trained.dtype == np.float32
    assert (trained != first).any()
    assert_array_equal(model.frozen(step.state()).weights()["shift"], first, strict=True)


def test_a_model_with_state_is_frozen_as_it_is_now(tmp_path):
    graph = pirogue.Graph()
    total = graph.state("total", np.float32([1, 2]))
    graph.update(total, total + total)
    model = graph.compile({"y": total * graph.input("x", "float32", [2])})
    model.run({"x": [0, 0]})
    model.frozen().save(tmp_path / "m.onnx")
    for each in (model.frozen(), pirogue.load(tmp_path / "m.onnx")):
        assert [each.run({"x": [1, 1]})[0].tolist() for _ in range(2)] == [[2, 4]] * 2
    assert model.frozen({"total": np.float32([5, 6])}).run({"x": [1, 1]})[0].tolist() == [5, 6]


def test_mistakes_are_named_and_change_nothing():
    graph, model = pirogue.Graph(), network()
    with pytest.raises(pirogue.Error, match='no weight "filtre"'):
        graph.tune(model, ["scale", "filtre"])
    with pytest.raises(pirogue.Error, match='"mean" is a statistic'):
        graph.tune(model, ["mean"])
    with pytest.raises(pirogue.Error, match='no weight "filtre"'):
        model.frozen({"filtre": WEIGHTS["filter"]})
    with pytest.raises(pirogue.Error, match=r'"scale".*f64\[4\]'):
        model.frozen({"scale": np.ones(5)})
    weights = graph.tune(model, batch_norm="trained")
    assert weights.keys() == TRAINED
    with pytest.raises(pirogue.Error, match="tuned once"):
        graph.tune(model)
    with pytest.raises(pirogue.Error, match="batch norm cannot be trained inside"):
        graph.cond(graph.constant(True), lambda: graph.call(model, {"x": X}), lambda: graph.call(model, {"x": X}))
    with pytest.raises(TypeError, match="no setting momentum"):
        training.adam(weights["scale"], weights, 1.0, momentum=0.9)
    with pytest.raises(pirogue.Error, match="cannot compare"):
        training.mean_squared_error(weights["scale"][:, None], weights["scale"])


def value_of(build, x):
    """And its gradient."""
    graph = pirogue.Graph()
    term = graph.input("x", x.dtype, x.shape)
    y = build(term)
    return graph.compile({"y": y, "dx": graph.gradient(y, term)}).run({"x": x})


def test_cross_entropy_leaves_out_rows_and_takes_extreme_logits():
    logits, labels = NOISE.normal(0, 3, (2, 3, 4)), np.int32([[0, -100, 3], [2, 1, -1]])
    loss, gradient = value_of(lambda x: training.cross_entropy(x, labels), logits)
    assert_allclose(loss, cross_entropy(logits[labels >= 0], labels[labels >= 0]))
    expected = finite_differences(lambda x: cross_entropy(x[labels >= 0], labels[labels >= 0]), logits)
    assert_allclose(gradient, expected, atol=1e-8)
    loss, gradient = value_of(lambda x: training.cross_entropy(x, [1]), np.float32([[1e30, 0, -np.inf]]))
    assert (loss, gradient.tolist()) == (np.float32(1e30), [[1, -1, 0]])
    assert value_of(lambda x: training.cross_entropy(x, np.int64([])), np.zeros((0, 3)))[0] == 0
    with pytest.raises(pirogue.Error, match="3"):
        value_of(lambda x: training.cross_entropy(x, [3]), np.zeros((1, 3)))


def test_ctc_sums_over_all_alignments():
    def by_enumeration(logits, label):
        chances = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
        collapsed = lambda path: [c for i, c in enumerate(path) if c and (i == 0 or c != path[i - 1])]  # noqa: E731
        paths = [path for path in np.ndindex(*[3] * len(logits)) if collapsed(path) == label]
        return -np.log(sum(chances[np.arange(len(logits)), path].prod() for path in paths))

    def expected(x):
        return np.mean([by_enumeration(x[0], [1, 1]), by_enumeration(x[1], [2]), by_enumeration(x[2], [])])

    # Equal logits make paths tie.
    for logits in (NOISE.normal(0, 1, (3, 4, 3)), np.zeros((3, 4, 3))):
        loss, gradient = value_of(lambda x: training.ctc_loss(x, [[1, 1], [2, 0], [0, 0]], [2, 1, 0]), logits)
        assert_allclose(loss, expected(logits))
        assert_allclose(gradient, finite_differences(expected, logits), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "operands", "slope"),
    [
        ("softplus", [], 0.5),
        ("logsigmoid", [], 0.5),
        ("sigmoid_cross_entropy_with_logits", [np.float32([0.25])], 0.25),
    ],
)
def test_a_stable_formula_has_no_kink_at_zero(name, operands, slope):
    _, gradient = value_of(lambda x: x.graph.op(f"paddle.{name}", x, *operands), np.float32([0]))
    assert_allclose(gradient, [slope])


def test_other_losses():
    assert value_of(lambda x: training.mean_squared_error(x, [0.0, 4.0]), np.float32([1, 1]))[0] == 5
    loss, gradient = value_of(lambda p: training.cross_entropy(training.logits_of(p), [0, 0]), np.eye(2, dtype="f"))
    assert 30 < loss < 40
    assert np.isfinite(gradient).all()


def by_the_book(method, w, rate, state, t, momentum=0, nesterov=False, weight_decay=0, clip_value=9e9, clip_norm=9e9):
    g = np.clip(3 * w**2, -clip_value, clip_value)
    g = g * min(1, clip_norm / np.linalg.norm(g)) + (0 if method is training.adamw else weight_decay * w)
    if method is training.sgd:
        state[0] = momentum * state[0] + g
        return w - rate * (g + momentum * state[0] if nesterov else state[0])
    state[:] = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
    w = w * (1 - rate * weight_decay) if method is training.adamw else w
    return w - rate * state[0] / (1 - 0.9**t) / (np.sqrt(state[1] / (1 - 0.999**t)) + 1e-8)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (training.sgd, {}),
        (training.sgd, {"momentum": 0.9, "weight_decay": 0.1}),
        (training.sgd, {"momentum": 0.5, "nesterov": True, "clip_value": 2.0, "clip_norm": 2.5}),
        (training.adam, {"weight_decay": 0.3}),
        (training.adamw, {"weight_decay": 0.3, "clip_norm": 1.0}),
    ],
)
def test_optimizers_and_schedules(method, settings):
    graph, w, state = pirogue.Graph(), np.array([1.0, -2.0, 0.5, 0.0]), [0, 0]
    weights, steps = {"a": graph.state("a", w[:3]), "b": graph.state("b", w[3:])}, graph.steps()
    factor = training.warmup(steps, 2) * training.cosine_decay(steps, 4) * training.step_decay(steps, 2, 0.5)
    method(sum((each * each * each).reduce("sum") for each in weights.values()), weights, 0.1 * factor, **settings)
    step = graph.compile({"factor": factor})
    for t, expected in enumerate([0.5, 0.5 + 0.125**0.5, 0.25, 0.25 - 0.03125**0.5, 0, 0], 1):
        assert_allclose(step.run()[0], expected, atol=1e-6)
        w = by_the_book(method, w, 0.1 * expected, state, t, **settings)
        assert_allclose([*step.state()["a"], *step.state()["b"]], w, atol=1e-6)


@pytest.mark.parametrize(
    "key", [np.s_[..., 1], np.s_[0, ..., None, 1:], np.s_[:, [2, 0], 1:], np.s_[..., np.int32([[1], [-1]])]], ids=str
)
def test_terms_are_indexed_and_transposed_as_arrays(key):
    graph, x = pirogue.Graph(), np.arange(24.0).reshape(2, 3, 4)
    (found,) = graph.compile({"y": graph.input("x", "float64", [2, None, 4])[key].T}).run({"x": x})
    assert_array_equal(found, x[key].T, strict=True)
