"""`explain` of a deferred tensor."""

import numpy as np
import pytest

import lucid
from tests.support.deferred import Watched

DATA = np.ones((1000, 8), np.float32)


def standardised(x):
    return (x - x.mean(0)) / x.std(0)


PLANS = {
    "all": lambda x: x * 2 + x,
    "slice": lambda x: x.exp()[10:20],
    "shuffled fold": lambda x: x[lucid.randperm(1000)].tensor_split(5)[0][:16],
    "columns": lambda x: (x[:, :4] + x[:, 4:])[:7],
    "two slices": lambda x: x[:5] + x[500:505],
    "statistics": lambda x: standardised(x)[:4],
    "two passes": lambda x: (x - x.mean(0)).abs().amax(),
    "windows": lambda x: x.unfold(0, 4, 4)[[1, 9]],
    "flat": lambda x: x.flatten()[:80],
    "one row": lambda x: x[3],
}


@pytest.mark.parametrize("name", PLANS)
def test_it_tells_the_bytes_that_are_then_read(name):
    source = Watched(DATA)
    result = PLANS[name](source.tensor())
    foretold, before = lucid.explain(result).bytes_to_read, lucid.get_bytes_read()
    assert not source.reads
    result.eval()
    assert foretold == lucid.get_bytes_read() - before == 32 * len(source.rows_read()) > 0


def test_it_names_each_step():
    x = Watched(DATA).tensor()
    assert lucid.explain((x.exp() - x.amax(0))[[1, 2]]).ops[-2:] == ["Subtract", "Pick"]
    assert lucid.explain(x.amax(0)).ops == ["Read the watched array", "Streamed Max"]


def test_the_name_of_a_source_stays_text_in_a_drawing():
    source = Watched(DATA)
    source.name = 'a\\N"] x [label="&lt;\n'
    assert r'"Read a\\N\"] x [label=\"&amp;lt;\n\nfloat32' in lucid.explain(source.tensor()).dot
