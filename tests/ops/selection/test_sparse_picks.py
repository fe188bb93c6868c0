"""A little of a large overlapping view costs a little, by every way of selecting."""

import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import assert_matches

VIEWS = {
    "windows": lambda x, size: x[3:].unfold(0, size, 2),
    "turned windows": lambda x, size: x.unfold(0, size, 1).t(),
    "repeated rows": lambda x, size: x.expand(size, -1),
    "repeated columns": lambda x, size: x[::2, None].expand(-1, size),
}
PICKS = {
    "rows": lambda xp, v, i: v[i],
    "columns": lambda xp, v, i: v[:, i[None]],
    "elements": lambda xp, v, i: v[i[:, None], i],
    "indices apart": lambda xp, v, i: v[:, None][i, :, i],
    "a mask": lambda xp, v, i: v[xp.arange(len(v)) == 5],
    "after a pending index": lambda xp, v, i: v[None].expand(2, -1, -1)[i.argmax() % 2][i],
    "index_select": lambda xp, v, i: v.index_select(0, i.abs()),
    "take": lambda xp, v, i: xp.take(v, i * 1001),
    "take_along_dim": lambda xp, v, i: xp.take_along_dim(v, i.abs()[:, None], 0),
    "embedding": lambda xp, v, i: xp.nn.functional.embedding(i.abs(), v.detach()),
}
INDEX = [7, -2, 7, 0]


@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize("view", VIEWS)
def test_values_and_gradients_are_pytorchs(view, pick, device):
    def results(xp):
        x = xp.linspace(-1, 1, 500).requires_grad_()
        whole = VIEWS[view](x, 150)
        picked = PICKS[pick](xp, whole, xp.tensor(INDEX))
        if not picked.requires_grad:
            return picked
        grads = xp.autograd.grad(picked.square().sum(), [x, whole], create_graph=True)
        return picked, *grads, *xp.autograd.grad(grads[0].sum(), x)

    assert_matches(results(lucid), results(peer("torch")), 1e-4)


@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_may_be_far_larger_than_memory(view, pick, device):
    torch, size = peer("torch"), 200_000
    x = lucid.arange(3 * size).eval()
    start = lucid.get_active_memory()
    lucid.reset_peak_memory()
    got = PICKS[pick](lucid, VIEWS[view](x, size), lucid.tensor(INDEX)).eval()
    assert lucid.get_peak_memory() - start < 8 * got.nbytes + 2**23
    if pick != "embedding":  # for which PyTorch may copy the view
        want = PICKS[pick](torch, VIEWS[view](torch.arange(3 * size), size), torch.tensor(INDEX))
        np.testing.assert_array_equal(got.numpy(), want.numpy())


def test_each_call_reads_its_own_offset_and_the_latest_values(device):
    x = lucid.arange(1000)
    for start in range(4):
        x += 1
        assert x[start : start + 900].unfold(0, 100, 1)[[5]][0, 1].item() == 2 * start + 7
