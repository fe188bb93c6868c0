"""Random pipelines give for a deferred tensor what they give for a loaded one."""

import numpy as np
import pytest
from hypothesis import assume, given, reject, strategies as st

import lucid
from lucid.nn import functional as F
from tests.support.deferred import Watched, shrink_pieces

ROWS, WIDTH = 24, 4
DATA = np.random.default_rng(0).normal(size=(ROWS, WIDTH)).astype(np.float32)


def shuffled(count, seed):
    return np.random.default_rng(seed).permutation(count).tolist()


def mixing(w):
    return w[:, None] * w + 0.5


# Each keeps the shape `(rows, WIDTH)`. `w` is a vector of weights, and `n` a number from 0 to 20.
ROW_WISE = {
    "scale": lambda x, w, n: x * w + n / 10,
    "tanh": lambda x, w, n: x.tanh(),
    "half": lambda x, w, n: x.round().half().float() + x,
    "where": lambda x, w, n: lucid.where(x > 0, x, w),
    "centre": lambda x, w, n: x - x.mean(1, keepdim=True),
    "softmax": lambda x, w, n: x.softmax(1),
    "sort": lambda x, w, n: x.sort(1, descending=bool(n % 2)).values,
    "product": lambda x, w, n: x @ mixing(w) / 4,
    "transposed": lambda x, w, n: (mixing(w) @ x.T).tanh().T,
    "linear": lambda x, w, n: F.linear(x, mixing(w), w) / 4,
    "norm": lambda x, w, n: F.rms_norm(x, (WIDTH,), w, 0.1),
    "columns": lambda x, w, n: x[:, shuffled(WIDTH, n)],
    "halves": lambda x, w, n: lucid.cat([x[:, 2:], x[:, :2] * 2], 1),
    "stacked": lambda x, w, n: lucid.stack([x, x.cos()], n % 3).sum(n % 3),
    "blocks": lambda x, w, n: (x.reshape(-1, 2, 2).transpose(1, 2) * w[:2]).reshape(-1, WIDTH),
    "flat": lambda x, w, n: x.reshape(-1).sin().view(-1, WIDTH),
    "moved": lambda x, w, n: (x.cpu() * 2).to(x.device),
}
# These are done to the row numbers too, which tells the rows that are needed.
SELECTIONS = {
    "slice": lambda x, n: x[n % 3 : len(x) + 3 - n % 5 : 1 + n % 2],
    "reverse": lambda x, n: x[::-1] if n % 2 else x.flip(0),
    "split": lambda x, n: x.tensor_split(2)[n % 2],
    "shuffle": lambda x, n: x[lucid.randperm(len(x), generator=lucid.Generator().manual_seed(n))],
    "list": lambda x, n: x[[n % 4, -1, 0, n % 4]],
    "gather": lambda x, n: lucid.gather(x, 0, shuffled(len(x), n)[:7]),
    "index_select": lambda x, n: x.index_select(0, lucid.tensor([n, 1, 2])),
    "mask": lambda x, n: x[lucid.arange(len(x)) % 3 != n % 3],
    "join": lambda x, n: lucid.cat([x[n % 7 :], x[: n % 4]]),
    "windows": lambda x, n: x.unfold(0, 3, 1 + n % 3)[[0, -1]].transpose(1, 2).flatten(0, 1),
    "tile": lambda x, n: x.repeat(2, 1)[n % 5 :],
    "repeat": lambda x, n: x[:5].repeat_interleave(2, 0),
}
ACROSS_ROWS = {
    "standardise": lambda x, w, n: (x - x.mean(0)) / (x.var(0, correction=0) + 1),
    "range": lambda x, w, n: x / (1 + x.abs().amax()) + x.amin(0),
    "gram": lambda x, w, n: x @ (x.T @ x).tanh() / 4,
    "best": lambda x, w, n: x + x[x.sum(1).argmax()],
    "own mask": lambda x, w, n: x[x[:, 0] > -0.75],
    "differences": lambda x, w, n: x[1:] - x[:-1],
    "running": lambda x, w, n: x.cumsum(0) / 8,
    "dropout": lambda x, w, n: F.dropout(x, 0.25),
    "write": lambda x, w, n: x.clone().index_fill_(0, lucid.tensor([n]), 1.0),
    "wrong width": lambda x, w, n: x + w[: 1 + n % 2],
}
COMPUTATIONS = ROW_WISE | ACROSS_ROWS


def pipelines(*tables):
    names = st.sampled_from([name for table in tables for name in sorted(table)])
    return st.lists(st.tuples(names, st.integers(0, 20)), min_size=1, max_size=6)


def through(steps, x, w):
    lucid.manual_seed(0)
    for name, n in steps:
        x = SELECTIONS[name](x, n) if name in SELECTIONS else COMPUTATIONS[name](x, w, n)
    return x


def outcome(steps, x, differentiate):
    w = lucid.linspace(-1, 2, WIDTH).requires_grad_(differentiate)
    try:
        result = through(steps, x.requires_grad_(differentiate), w)
        if differentiate:
            (result.sin() * w).sum().backward()
        return [each.numpy() for each in (result.detach(), x.grad, w.grad) if each is not None]
    except lucid.LucidError as error:
        return repr(error)


@given(pipelines(COMPUTATIONS, SELECTIONS), st.sampled_from([1, 100, 2**20]), st.booleans())
def test_values_errors_and_gradients(device, steps, piece_bytes, differentiate):
    expected = outcome(steps, lucid.tensor(DATA), differentiate)
    with pytest.MonkeyPatch.context() as patch:
        shrink_pieces(patch, piece_bytes)
        found = outcome(steps, Watched(DATA).tensor(), differentiate)
    if isinstance(expected, str):
        assert found == expected
    else:
        assert not isinstance(found, str), found
        for got, want in zip(found, expected, strict=True):
            np.testing.assert_allclose(got, want, 2e-4, 2e-4, strict=True)


@given(pipelines(ROW_WISE, {*SELECTIONS} - {"windows"}), st.sampled_from([[], [("windows", 1)]]))
def test_only_the_chosen_rows_are_read_and_each_once(device, steps, last):
    """A window is read whole, so none of them is cut up afterwards."""
    source, w, steps = Watched(DATA), lucid.linspace(-1, 2, WIDTH), steps + last
    chosen, numbers = [step for step in steps if step[0] in SELECTIONS], lucid.arange(ROWS)[:, None]
    try:
        stages = [through(chosen[:n], numbers, w) for n in range(len(chosen) + 1)]
    except (lucid.InvalidIndex, lucid.InvalidArgument):
        reject()
    assume(min(map(len, stages)) > 1)  # a single row is read as soon as an op uses it
    assume(not last or len(stages[-2]) > 4)  # and so is a single window
    if any(name == "flat" for name, _ in steps):  # one row of that is deferred along its columns
        joins = [
            (len(x), n) for x, (name, n) in zip(stages, chosen, strict=False) if name == "join"
        ]
        assume(all(1 not in (length - n % 7, n % 4) for length, n in joins))
    result = through(steps, source.tensor(), w)
    assert not source.reads
    result.eval()
    assert source.rows_read() == stages[-1].unique().tolist()
