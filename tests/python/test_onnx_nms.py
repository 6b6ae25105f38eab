"""Non-maximum suppression, written as ONNX, keeps the boxes that Pirogue keeps."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue

LIMITS = {"score_above": 0.2, "candidates": 40, "keep": 6, "skipped_class": 1}
SETTINGS = {
    "plain": {},
    "limits": LIMITS,
    "keep": {"keep": 3, "overlap": 0.1},
    "pixels": {"pixels": True, "overlap": 0.3, **LIMITS},
    "undefined-stays": {"drop_undefined": False},
    "no-candidates": {"candidates": 0},
    "none-kept": {"keep": 0},
    "eta": {"eta": 0.9, "overlap": 0.8},
    "eta-limits": {"eta": 0.9, "overlap": 0.8, **LIMITS},
    "zero-overlap": {"overlap": 0.0, **LIMITS},
    "any-overlap": {"overlap": np.inf},
    "linear": {"kind": "linear", "decayed_above": 0.1},
    "linear-negative": {"kind": "linear", "keep": 30, "decayed_above": -1.0},
    "linear-limits": {"kind": "linear", "decayed_above": 0.1, "pixels": True, **LIMITS},
    "gaussian": {"kind": "gaussian", "score_above": 0.0, "keep": 20},
}


def written(path, dtype="float32", opset=17, **attributes):
    graph = pirogue.Graph()
    boxes, scores = graph.input("boxes", dtype, ["R", "B", 4]), graph.input("scores", dtype, ["R", "C"])
    results = graph.results("tensor.suppress", boxes, scores, graph.input("offsets", "int64", ["I"]), **attributes)
    model = graph.compile(dict(zip(["indices", "kept", "ends"], results, strict=True)))
    model.save(path.with_suffix(".pir"))
    pirogue.translate(path.with_suffix(".pir"), path, opset=opset)
    onnx.checker.check_model(path, full_check=True)
    return model


def crowded(rng, lengths, classes, own_boxes=False):
    """Coordinates and scores lie on coarse grids, so that many overlaps equal a limit, and many scores tie."""
    shape = sum(lengths), classes if own_boxes else 1, 2
    corner = rng.integers(0, 12, shape) / 2
    return {
        "boxes": np.concatenate([corner, corner + rng.integers(3, 9, shape) / 2], axis=2),
        "scores": rng.integers(-4, 20, (sum(lengths), classes)) / 20,
        "offsets": np.cumsum([0, *lengths]),
    }


def calls():
    rng = np.random.default_rng(0)
    for lengths, classes in [([90], 3), ([20, 0, 70], 4), ([1], 1), ([0], 2), ([], 2), ([5], 0)]:
        yield crowded(rng, lengths, classes)
    yield crowded(rng, [30, 9], 3, own_boxes=True)
    for score in (-np.inf, 0.2, 0.5, np.nan):
        yield crowded(rng, [30], 2) | {"scores": np.full((30, 2), score)}
    call = crowded(rng, [30, 30], 2)
    call["scores"][::7], call["scores"][3, 0] = np.nan, np.inf
    yield call
    # Empty, inverted, less than a pixel apart, and not numbers.
    for first, second in [
        ([2, 2, 2, 2], [2, 2, 2, 2]),
        ([6, 6, 0, 0], [0, 0, 6, 6]),
        ([0, 0, 0, 9], [0.25, 0, 0.25, 9]),
        ([np.nan] * 4, [0, 0, 6, 6]),
    ]:
        call = crowded(rng, [12], 2)
        call["boxes"][:2, 0], call["scores"][:2] = [first, second], 1
        yield call


def check(path, dtype="float32", **settings):
    model, session = written(path, dtype, **settings), onnxruntime.InferenceSession(path)
    for number, call in enumerate(calls()):
        inputs = call | {name: call[name].astype(dtype) for name in ("boxes", "scores")}
        (indices, scores, ends), wanted = session.run(None, inputs), model.run(inputs)
        assert_array_equal(ends, wanted[2], f"call {number}", strict=True)
        assert_array_equal(indices, wanted[0], f"call {number}", strict=True)
        assert_allclose(scores, wanted[1], rtol=1e-5, err_msg=f"call {number}", strict=True)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_same_boxes_are_kept(tmp_path, name):
    check(tmp_path / "m.onnx", **SETTINGS[name])


@pytest.mark.parametrize("name", ["limits", "linear-limits"])
@pytest.mark.parametrize(("dtype", "opset"), [("float32", 13), ("float32", 23), ("float64", 17)])
def test_other_dtypes_and_opsets(tmp_path, name, dtype, opset):
    check(tmp_path / "m.onnx", dtype, opset=opset, **SETTINGS[name])


@pytest.mark.parametrize(("name", "is_used"), [("limits", True), ("pixels", True), ("eta", False)])
def test_regular_boxes_go_through_the_op_of_onnx(tmp_path, name, is_used):
    written(tmp_path / "m.onnx", **SETTINGS[name])
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
    call = next(calls())
    session.run(None, call | {name: call[name].astype(np.float32) for name in ("boxes", "scores")})
    assert ("NonMaxSuppression" in (tmp_path / session.end_profiling()).read_text()) == is_used
