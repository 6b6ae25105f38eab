"""ONNX's Resize: which element is nearest, and what becomes of integers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx.reference import ReferenceEvaluator
from test_onnx_reading import BYTES, agree, ints, load, one_op, parsed, reals

COORDINATES = [
    "asymmetric",
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "align_corners",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
SCALES = [1 / 3, 2 / 3, 1 / 7, 0.1, 0.3, 0.6, 0.7, 1, 1.01, 1.1, 1.2, 4 / 3, 1.4, 1.6, 2.4, 3, 3.3]


def ramp(length):
    return np.arange(2 * length, dtype=np.float32).reshape(2, length)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_picks_what_onnx_runtime_picks(coordinates, rounding):
    how = f'<coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}">'
    roi = "<float[4] roi = {0, 0.1, 1, 0.85}>"

    def is_sound(size, new_size):
        # ONNX Runtime does not crop an axis whose size stays.
        return coordinates != "tf_crop_and_resize" or size != new_size

    agree(
        parsed(f"g (float[2, N] x, float[2] s) => (y) {roi} {{ y = Resize{how}(x, roi, s) }}", 19),
        *({"x": ramp(n), "s": reals(1, s)} for n in (10, 21, 90) for s in SCALES if is_sound(n, int(n * s))),
    )
    agree(
        parsed(f'g (float[2, N] x, int64[2] s) => (y) {roi} {{ y = Resize{how}(x, roi, "", s) }}', 19),
        *({"x": ramp(n), "s": ints(2, to)} for n in (2, 14, 20) for to in range(1, 50, 3) if is_sound(n, to)),
    )


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_third_takes_every_third_element(precision):
    x = ramp(9000)
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = load(one_op("Resize", 13, x, None, reals(1, 1 / 3), **how), precision=precision)
    assert_array_equal(model.run({"x": x})[0], x[:, ::3])


@pytest.mark.parametrize(("op", "opset", "scale"), [("Resize", 10, 1 / 3), ("Resize", 10, 1.2), ("Upsample", 9, 1.2)])
def test_nearest_in_old_opsets(op, opset, scale):
    agree(one_op(op, opset, ramp(60), reals(1, scale)), {"x": ramp(60)})


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
@pytest.mark.parametrize("how", [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "linear", "antialias": 1}])
def test_integers_are_rounded_and_saturate(dtype, how):
    x = BYTES[:1, :1].astype(dtype)
    x[..., :2, :] = np.array([255, 255, 0, 0, 127, 128]).astype(dtype)
    model = one_op("Resize", 19, x, None, reals(1, 1, 2, 2), **how)
    assert_array_equal(load(model).run({"x": x})[0], ReferenceEvaluator(model).run(None, {"x": x})[0], strict=True)
