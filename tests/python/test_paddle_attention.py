"""The ops that only Paddle's CUDA build writes, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pirogue
from tests.python.paddle_json import floats, run, run_all

LIMITS = {"max_q": np.array([9]), "max_k": np.array([9])}
NO_EXTRAS = {"seed": None, "mask": None}


def attention(q, k, v, sees=True, bias=0, scale=None):
    k, v = (np.repeat(x, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    scores = np.einsum("...qhd,...khd->...hqk", q, k) * (scale or q.shape[-1] ** -0.5) + bias
    weights = np.exp(scores) * sees
    return np.einsum("...hqk,...khd->...qhd", weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300), v)


def tensors(queries=5, keys=5, key_heads=2, batch=(2,), dtype=np.float32):
    q, k = floats(*batch, queries, 4, 8), floats(*batch, keys, key_heads, 8)
    return {"q": q.astype(dtype), "k": k.astype(dtype), "v": np.cos(3 * k).astype(dtype)}


def expect(found, qkv, **options):
    assert found.dtype == qkv["q"].dtype
    wanted = attention(*(x.astype(np.float64) for x in qkv.values()), **options)
    assert_allclose(found, wanted, atol=2e-3 if found.dtype == np.float16 else 1e-5)


@pytest.mark.parametrize(("queries", "keys", "key_heads"), [(5, 5, 4), (2, 7, 2), (6, 3, 1)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_flash_attention_aligns_the_last_query_with_the_last_key(queries, keys, key_heads, dtype):
    qkv = tensors(queries, keys, key_heads, dtype=dtype)
    expect(run("flash_attn", qkv | NO_EXTRAS, causal=True), qkv, sees=np.tri(queries, keys, keys - queries))


def test_flash_attention_adds_a_mask_that_may_hide_every_key():
    qkv, mask = tensors(), floats(2, 1, 5, 5).astype(np.float32)
    mask[0, 0, 1] = mask[1, 0, :, 2] = -np.inf
    expect(run("flash_attn", qkv | {"seed": None, "mask": mask}, dropout=0.5, is_test=True), qkv, bias=mask)


def test_attention_in_training_is_refused():
    with pytest.raises(pirogue.Error, match="dropout"):
        run("flash_attn", tensors() | NO_EXTRAS, dropout=0.5, is_test=False)


def test_packed_heads():
    packed = floats(2, 5, 4, 2, 8).astype(np.float32)
    qkv = {"q": packed[:, :, :2].reshape(2, 5, 4, 8), "k": packed[:, :, 2], "v": packed[:, :, 3]}
    expect(run("flash_attn_qkvpacked", {"qkv": packed} | NO_EXTRAS), qkv)


def test_the_third_version_has_a_scale_and_a_window():
    qkv, unused = tensors(4, 6), dict.fromkeys("abcd")
    found = run("flash_attn_v3", qkv | unused, softmax_scale=0.2, window_size_left=1, window_size_right=2)
    expect(found, qkv, sees=np.tri(4, 6, 4) - np.tri(4, 6, 0), scale=0.2)


@pytest.mark.parametrize("causal", [False, True])
def test_unpadded_sequences_see_only_their_own_keys(causal):
    qkv, sees = tensors(6, 8, batch=()), np.zeros((6, 8))
    sees[:2, :3], sees[2:5, 4:] = (np.tri(2, 3, 1), np.tri(3, 4, 1)) if causal else (1, 1)
    sums = {"cu_q": np.array([0, 2, 2, 5], np.int32), "cu_k": np.array([0, 3, 4, 8], np.int32)}
    expect(
        run("flash_attn_unpadded", qkv | sums | NO_EXTRAS | LIMITS, scale=0.3, causal=causal), qkv, sees=sees, scale=0.3
    )


def test_padded_sequences_start_at_even_distances():
    packed, sums, sees = floats(6, 3, 2, 8).astype(np.float32), np.array([0, 2, 5], np.int32), np.zeros((6, 6))
    sees[:2, :2] = sees[3:, 3:] = 1
    inputs = {"qkv": packed, "cu_q": sums, "cu_k": sums} | NO_EXTRAS | LIMITS
    found = run("flash_attn_varlen_qkvpacked", inputs, scale=0.3, varlen_padded=True)
    expect(found, dict(zip("qkv", packed.swapaxes(0, 1), strict=True)), sees=sees, scale=0.3)


@pytest.mark.parametrize(("causal", "count"), [(True, 1), (True, 2), (False, 2), (False, 4)])
def test_flashmask_hides_runs_of_queries(causal, count):
    qkv, rows = tensors(), np.arange(5)[:, None]
    indices = np.random.default_rng(count).integers(0, 6, (2, 2, 5, count), np.int32)
    bounds = np.moveaxis(np.repeat(indices, 2, 1), -1, 0)[:, :, :, None]
    runs = {(True, 1): [bounds[0], 5], (False, 2): [bounds[0], 5, 0, bounds[-1]]}.get((causal, count), bounds)
    is_hidden = sum((rows >= start) & (rows < end) for start, end in zip(runs[::2], runs[1::2], strict=True)) > 0
    found = run("flashmask_attention", qkv | {"indices": indices, "seed": None}, is_static=True, causal=causal)
    expect(found, qkv, sees=~is_hidden * (np.tri(5) if causal else 1))


def test_memory_efficient_attention_aligns_the_first_query_with_the_first_key():
    qkv, bias = tensors(3, 5, 4), floats(2, 4, 3, 5).astype(np.float32)
    inputs = qkv | {"bias": bias} | dict.fromkeys(["cu_q", "cu_k", "diagonal", "used"]) | LIMITS
    expect(run("memory_efficient_attention", inputs, causal=True, scale=-1.0), qkv, sees=np.tri(3, 5), bias=bias)


@pytest.mark.parametrize("shape", [[4], [3, 4]])
@pytest.mark.parametrize("has_weight", [False, True])
def test_rms_norm_gives_its_factors_too(shape, has_weight):
    x, weight = floats(2, 3, 4), floats(*shape) if has_weight else None
    axes = tuple(range(-len(shape), 0))
    factors = (np.mean(x * x, axes, keepdims=True) + 0.1) ** -0.5
    y, found = run_all("rms_norm", {"x": x, "w": weight}, [float, float], normalized_shape=shape, epsilon=0.1)
    assert_allclose(y, x * factors * (1 if weight is None else weight))
    assert_allclose(found, factors.squeeze(axes))


def test_the_rms_norm_of_earlier_releases_adds_a_residual():
    x, residual, weight = floats(3, 4), floats(4, 3).T.copy(), floats(4)
    inputs = {"x": x, "bias": weight, "residual": residual, "weight": weight, "shift": None}
    y, total = run_all("rms_norm", inputs, [float, float], begin_norm_axis=1, epsilon=0.1)
    assert_allclose(total, x + residual + weight)
    assert_allclose(y, total * weight / np.sqrt(np.mean(total**2, 1, keepdims=True) + 0.1))


def test_sync_batch_norm_uses_its_saved_statistics():
    x, (mean, root, scale, bias) = floats(2, 3, 4), floats(4, 4)
    inputs = {"x": x, "mean": mean, "variance": root**2, "scale": scale, "bias": bias}
    found = run("sync_batch_norm_", inputs, is_test=True, epsilon=0.5, data_format="NHWC")
    assert_allclose(found, (x - mean) / np.sqrt(root**2 + 0.5) * scale + bias)


def test_depthwise_convolution_with_a_bias():
    x, w, bias = floats(1, 3, 2, 2), floats(3, 1, 2, 2), floats(3)
    found = run("depthwise_conv2d_bias", {"x": x, "w": w, "bias": bias}, groups=3)
    assert_allclose(found.ravel(), (x[0] * w[:, 0]).sum((1, 2)) + bias)


def test_reductions():
    x = np.array([[1, np.nan, 3], [4, 2, 4]])
    assert_allclose(run("nansum", {"x": x}, axis=[1], keepdim=True), [[4], [10]])
    values, indices = run_all("max_with_index", {"x": x[:, ::2].copy()}, [float, int], dim=-1)
    assert (values.tolist(), indices.tolist()) == ([3, 4], [1, 0])
