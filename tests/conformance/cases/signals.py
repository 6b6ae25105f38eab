"""Fourier transforms and complex tensors. Each case returns its complex results as pairs."""

from dataclasses import replace

import paddle as P
from paddle import fft, signal

from .case import Case, Function, op
from .inputs import H, Input, N, W, f32, f64, flags, i64


def paired(function: Function, *inputs: Input) -> Case:
    def as_pairs(*tensors: P.Tensor) -> list[P.Tensor]:
        return [P.as_real(y) if P.is_complex(y) else y for y in P.utils.flatten(function(*tensors))]

    return op(as_pairs, *inputs)


def on_complex(function: Function, *inputs: Input) -> Case:
    """The first two inputs are the parts of the function's first argument."""
    return paired(lambda real, imag, *rest: function(P.complex(real, imag), *rest), *inputs)


def assigned(z: P.Tensor) -> list[P.Tensor]:
    first, second = z * 1, z * 2
    first[:, 1:3] = 2.5
    second[0] = z[1]
    return [first, second]


def halved(z: P.Tensor) -> list[P.Tensor]:
    return P.static.nn.while_loop(lambda y: y.abs().max() > 1, lambda y: [y.conj() / 2], [z])  # type: ignore[no-any-return]


MATRIX = (f32(N, 4), f32(N, 4))

CASES = {
    "rfft": paired(lambda x: [fft.rfft(x), fft.rfft(x, None, 1, "forward"), fft.ihfft(x, norm="ortho")], f32(N, H, W)),
    "fft_of_reals": paired(lambda x: [fft.fft(x), fft.ifft(x, 9), fft.fft(x, 3, 1, "ortho")], f64(N, 5, 6)),
    "fft": on_complex(lambda z: [fft.fft(z), fft.ifft(z, None, 0), fft.ifft(z, norm="forward")], f32(H, W), f32(H, W)),
    "irfft": on_complex(lambda z: [[f(z, n) for n in (None, 4, 7, 12)] for f in (fft.irfft, fft.hfft)], *MATRIX),
    "fft2": on_complex(lambda z: fft.ifft2(z, norm="ortho"), f64(3, 4, 5), f64(3, 4, 5)),
    "hfftn": on_complex(lambda z: fft.hfftn(z, axes=[2, 0], norm="forward"), f64(3, 4, 5), f64(3, 4, 5)),
    "rfftn": paired(lambda x: fft.rfftn(x, axes=[2, 0]), f32(N, H, W)),
    "long": paired(lambda x: [(z := fft.rfft(x)), fft.irfft(z)], f64(2, (1031, 4000))),
    "shifts": paired(
        lambda x: [fft.fftshift(fft.fft2(x)), fft.ifftshift(x, 1), fft.fftfreq(5, 0.5), fft.rfftfreq(6)], f32(H, W)
    ),
    "frames": op(
        lambda x, v: [signal.frame(x, 3, 2), signal.frame(x, 4, 1, 0), signal.frame(v, 2, 3, 0)], f32(H, 2, W), f32(H)
    ),
    "overlap_add": op(
        lambda x: [signal.overlap_add(x, 2), signal.overlap_add(x, 3, 0), signal.overlap_add(x[0], 1)], f32(3, 4, H)
    ),
    "stft": paired(
        lambda x: [signal.stft(x, 16, 4, 12), signal.stft(x[0], 8, center=False, normalized=True, onesided=False)],
        f32(N, (40, 53)),
    ),
    "istft": op(lambda x: signal.istft(signal.stft(x, 16, 4, 12), 16, 4, 12, length=40), f32(2, 48)),
    "parts": on_complex(
        lambda z: [z.real(), z.imag(), z.abs(), z.angle(), z.conj(), z.real().angle(), P.shape(z)], f32(N, 1), f32(4)
    ),
    "polar": paired(lambda r, t: [P.polar(r.abs(), t), P.as_complex(P.stack([r, t], -1))], *MATRIX),
    "arithmetic": on_complex(
        lambda z, x: [z + z[:1], z - x, z * z[:1], x * z, z / (z[:1] * 2), 2 * z + 1, -z], *MATRIX, f32(4)
    ),
    "constants": on_complex(
        lambda z: [z * 1j, z + P.to_tensor([1j, 2, 3 - 1j, 0], "complex64"), P.ones_like(z), z**2], *MATRIX
    ).only(3),
    "functions": on_complex(
        lambda z: [f(z) for f in (P.exp, P.log, P.sqrt, P.square, P.reciprocal, P.sin, P.cos, P.sgn)], *MATRIX
    ).only(3),
    "tests": on_complex(
        lambda z: [z == z[:1], z != z.conj(), P.isnan(z), P.isfinite(z), z.astype("bool"), z.astype("float64")], *MATRIX
    ).only(3),
    "moves": on_complex(
        lambda z, i: [
            z.T,
            z.reshape([-1, 2]),
            z[:, ::-2],
            P.concat([z, z], -1),
            P.unbind(z, -1),
            z.unsqueeze(-1),
            z.tile([2]),
            P.gather(z, i, 1),
        ],
        *MATRIX,
        i64.within(0, 4)(5),
    ).only(3),
    "sums": on_complex(
        lambda z, b: [
            z.sum(),
            z.sum(-1),
            z.mean(0, True),
            z.cumsum(-1),
            P.where(b, z, 2 * z),
            P.nn.functional.pad(z, [1, 0, 0, 2]),
        ],
        *MATRIX,
        flags(N, 4),
    ).only(3),
    "products": on_complex(lambda z: [z @ z.T, P.einsum("ij,kj->ki", z, z.conj()), P.kron(z, z)], *MATRIX).only(3),
    "assignments": on_complex(assigned, *MATRIX).only(3),
    "loop": on_complex(halved, *MATRIX).only(3),
    "weights": paired(
        lambda x, w: fft.irfft(fft.rfft(x) * P.as_complex(w)), f32(N, 8), replace(f32(5, 2), is_weight=True)
    ),
}
