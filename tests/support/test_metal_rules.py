"""The guard behind the `device` fixture must itself be able to fail."""

import mlx.core as mx
import pytest

import lucid
from lucid._core.base.streams import on_cpu
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.ops import GENERAL, Op

on_metal = pytest.mark.parametrize("device", ["metal"], indirect=True)

REFUSED = {
    "scatter": lambda a: a.at[mx.array([0])].add(1),
    "scatter along an axis": lambda a: mx.put_along_axis(a, mx.array([0]), a[:1], 0),
    "hidden float64": lambda a: a.astype(mx.float64).astype(mx.float32),
    "factorisation": lambda a: mx.linalg.inv(a.astype(mx.float32).reshape(2, 2)),
    "complex root": lambda a: mx.sqrt(a * 1j),
    "complex reciprocal root": lambda a: mx.rsqrt(a * 1j),
    "complex logarithm": lambda a: mx.log2(a * 1j),
    "complex inverse sine": lambda a: mx.arcsin(a * 1j),
    "real transform": lambda a: mx.fft.rfft(a.astype(mx.float32)),
    "inverse real transform": lambda a: mx.fft.irfft(a * 1j),
}


@on_metal
@pytest.mark.parametrize("kernel", REFUSED.values(), ids=REFUSED)
def test_what_metal_refuses_fails_unless_it_is_routed(device, kernel):
    x = lucid.tensor([1, 2, 3, 4])
    with pytest.raises((AssertionError, lucid.LucidError), match=r"Metal|GPU"):
        apply(Op(GENERAL, kernel), x).eval()

    def routed(array):
        with on_cpu():
            return kernel(array)

    assert apply(Op(GENERAL, routed), x).eval().device == "metal"


def test_an_op_on_the_default_stream_fails(device):
    stray = mx.ones(2) + 1
    with pytest.raises((AssertionError, lucid.LucidError), match=r"[sS]tream"):
        apply(Op(GENERAL, lambda: stray), device=device).eval()
