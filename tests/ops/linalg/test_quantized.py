"""Quantised matrices, against MLX and against an unpacking that is written out in PyTorch."""

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base.streams import on_stream
from lucid._core.kernels import quantization
from tests.support.peak import with_peak
from tests.support.table import HALVES, Case, Fails, T, table_test

FLOATS = ("float32", *HALVES)
SCHEMES = [
    *[{"bits": bits, "group_size": 32} for bits in (1, 2, 3, 4, 5, 6, 8)],
    {},
    {"group_size": 128},
    *[{"mode": mode} for mode in ("mxfp4", "mxfp8", "nvfp4")],
]


def parts(*rows, bits=4, groups=2):
    words = T(*rows, groups * bits, low=0, high=2**32, dtype="uint32")
    return words, T(*rows, groups, low=-0.02, high=0.02), T(*rows, groups, low=-0.2, high=0.2)


def dequantize(xp, words, scales, biases, bits=4):
    if xp is lucid:
        return xp.dequantize(words, scales, biases, bits=bits, group_size=32)
    digits = (words.long()[..., None] >> xp.arange(32)) & 1
    levels = (digits.flatten(-2).unflatten(-1, (-1, 32, bits)) << xp.arange(bits)).sum(-1)
    wide = levels * scales.float()[..., None] + biases.float()[..., None]
    return wide.flatten(-2).to(scales.dtype)


def matmul(xp, x, words, scales, biases, bits=4, transpose=True, trains_scales=False):
    if not trains_scales:
        scales, biases = scales.detach(), biases.detach()
    if xp is lucid:
        options = {"bits": bits, "group_size": 32, "transpose": transpose}
        return xp.quantized_matmul(x, words, scales, biases, **options)
    matrix = dequantize(xp, words, scales, biases, bits)
    return x @ (matrix.T if transpose else matrix)


CASES = [
    row.using(dtypes=FLOATS, variants=("strided",), call=call, tolerance=2)
    for call, row in [
        (dequantize, Case("dequantize", *parts(3))),
        (dequantize, Case("dequantize", *parts(bits=3), bits=3)),
        (dequantize, Case("dequantize", *parts(2, 3, bits=8), bits=8)),
        (dequantize, Case("dequantize", *parts(0))),
        (matmul, Case("quantized_matmul", T(2, 64), *parts(5))),
        (matmul, Case("quantized_matmul", T(64), *parts(5, bits=6), bits=6)),
        (matmul, Case("quantized_matmul", T(3, 4, 64), *parts(5))),
        (matmul, Case("quantized_matmul", T(0, 64), *parts(5))),
        (matmul, Case("quantized_matmul", T(2, 5), *parts(5), transpose=False)),
        (matmul, Case("quantized_matmul", T(2, 64), *parts(5), trains_scales=True)),
    ]
]
WORDS, SCALES, BIASES = parts(3, groups=4)
CASES += [
    Fails("quantize", T(2, 96), match=r"group_size 64 must divide .* \(2, 96\)"),
    Fails("quantize", T(), match="must divide"),
    Fails("quantize", T(2, 64), 7, match="bits must be 1 or 2"),
    Fails("quantize", T(2, 64), 4, 16, match="group_size must be 32 or 64 or 128"),
    Fails("quantize", T(2, 64), 8, mode="mxfp4", match="bits must be 4; got 8"),
    Fails("quantize", T(2, 64), mode="nf4", match="mode must be one of"),
    Fails("quantize", T(2, 64, dtype="int64"), error=TypeError, match="must be float32"),
    Fails("dequantize", WORDS, SCALES, BIASES, match="do not fit bits=4 and group_size=64"),
    Fails("dequantize", WORDS, SCALES, group_size=32, match="needs biases"),
    Fails("dequantize", WORDS, SCALES, BIASES, mode="mxfp4", match="takes no biases"),
    Fails("dequantize", WORDS, SCALES, mode="mxfp4", error=TypeError, match="must be uint8"),
    Fails("dequantize", WORDS, SCALES, T(3, 1), group_size=32, match="biases must be like"),
    Fails("dequantize", T(3, 16), SCALES, BIASES, error=TypeError, match="uint32"),
    Fails("quantized_matmul", T(2, 64), WORDS, SCALES, BIASES, group_size=32, match="not fit"),
    Fails("quantized_matmul", T(), WORDS, SCALES, BIASES, group_size=32, match="not fit"),
    Fails("quantized_matmul", T(128), *parts(2, 3), group_size=32, match="not fit"),
]
test_table = table_test(CASES)


@pytest.mark.parametrize("options", SCHEMES, ids=str)
@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16], ids=str)
def test_every_scheme_is_mlxs_also_in_blocks(device, options, dtype, monkeypatch, fresh_plans):
    monkeypatch.setattr(quantization, "_BLOCK", 512)
    matrix = lucid.randn(13, 256).to(dtype)
    packed = lucid.quantize(matrix, **options)
    with on_stream(device.type):
        expected = mx.quantize(matrix.to_mlx(), **options)
        assert all(map(mx.array_equal, map(lucid.Tensor.to_mlx, packed), expected))
        wide = [x.astype(mx.float32) if x.dtype == mx.bfloat16 else x for x in expected]
        dense = np.array(mx.dequantize(*wide, dtype=mx.float32, **options))
    assert len(packed) == len(expected)
    unpacked = lucid.dequantize(*packed, dtype=lucid.float32, **options)
    np.testing.assert_allclose(unpacked.numpy(), dense, atol=1e-6)
    tolerance = 1e-4 if dtype is lucid.float32 else 0.25
    for rows in (1, 9):
        x = lucid.randn(rows, 256).to(dtype).requires_grad_()
        grad = lucid.randn(rows, 13).to(dtype)
        product = lucid.quantized_matmul(x, *packed, **options)
        product.backward(grad)
        assert product.dtype is x.grad.dtype is dtype
        for got, want in (
            (product, x.float().numpy() @ dense.T),
            (x.grad, grad.float().numpy() @ dense),
        ):
            np.testing.assert_allclose(got.float().numpy(), want, atol=tolerance, rtol=1e-2)


@pytest.mark.parametrize("shape", [(64,), (2, 3, 64), (0, 64), (3, 0)], ids=str)
def test_any_rank_comes_back_within_a_level(device, shape):
    x = lucid.rand(shape, requires_grad=True)
    packed = lucid.quantize(x, 8)
    assert not any(each.requires_grad for each in packed)
    np.testing.assert_allclose(lucid.dequantize(*packed, bits=8).numpy(), x.numpy(), atol=1 / 255)


@pytest.mark.parametrize(
    "transform", [lucid.compile, lucid.vmap, lambda f: lambda x: f(x.defer())], ids=range(3)
)
def test_quantize_under_a_transform(device, unfused, transform):
    x = lucid.randn(3, 2, 64)
    assert all(map(lucid.equal, transform(lucid.quantize)(x), lucid.quantize(x)))


@pytest.mark.parametrize(
    ("mode", "value"),
    [("affine", np.nan), ("affine", -np.inf), ("mxfp8", np.inf), ("nvfp4", -3000)],
)
def test_what_a_mode_cannot_hold_is_refused(device, mode, value):
    x = lucid.ones(4, 64)
    x[2, 5] = value
    with pytest.raises(ValueError, match=f"quantize: mode '{mode}' holds only finite numbers"):
        lucid.quantize(x, mode=mode)


def test_one_bit_refuses_a_step_that_float16_cannot_hold(device):
    x = lucid.tensor([-1.0, 1.0] * 32).half()
    assert lucid.equal(lucid.dequantize(*lucid.quantize(x * 3e4, 1), bits=1), x * 3e4)
    with pytest.raises(ValueError, match=r"only finite numbers up to 3\.275e"):
        lucid.quantize(x * 6e4, 1)


@pytest.mark.parametrize("rows", [1, 8])
def test_neither_pass_unpacks_the_whole_matrix(device, rows):
    size = 4096
    packed = [each.repeat(size // 8, 1) for each in lucid.quantize(lucid.randn(8, size))]
    x = lucid.randn(rows, size, requires_grad=True)
    lucid.eval(packed, x)
    _, peak = with_peak(
        lambda: lucid.autograd.grad(lucid.quantized_matmul(x, *packed).square().sum(), x)
    )
    assert peak < size * size * 4 / 2
