"""`einops.array_api` on tensors and on NumPy arrays."""

import lucid
from tests.array_api.clients import client_test
from tests.support.peers import peer

einops = peer("einops.array_api")


def pack_and_unpack(d):
    packed, shapes = einops.pack([d.X, d.y, d.chances], "sample *")
    return packed, einops.unpack(packed, shapes, "sample *")


CALLS = {
    "rearrange": lambda d: einops.rearrange(d.images, "b h (w p) c -> b (c p) h w", p=2),
    "rearrange a list": lambda d: einops.rearrange([d.y, d.weights], "pair n -> n pair"),
    "repeat": lambda d: einops.repeat(d.X, "n f -> (n 2) f copy", copy=3),
    "pack and unpack": pack_and_unpack,
    "any": lambda d: einops.reduce(d.images > 1, "b h w c -> b c", "any"),
    "all": lambda d: einops.reduce(d.images > -1, "b h w c -> h w", "all"),
}
CALLS |= {
    how: lambda d, how=how: einops.reduce(d.images, "b (h 2) (w 3) c -> b h w c", how)
    for how in ("min", "max", "sum", "mean", "prod")
}

test_calls = client_test(CALLS)


def test_gradients_pass_through(device):
    x = lucid.ones(2, 4, requires_grad=True)
    einops.reduce(einops.repeat(x, "a b -> a b 3"), "a b c -> a", "sum").sum().backward()
    assert x.grad.tolist() == [[3] * 4] * 2


def test_asnumpy(device):
    assert einops.asnumpy(lucid.arange(3)).tolist() == [0, 1, 2]
