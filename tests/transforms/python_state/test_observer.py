"""Following a function leaves the interpreter as it was, and copes with unusual code."""

import gc
import sys
import weakref

import pytest

import lucid

pytestmark = pytest.mark.usefixtures("unfused")


@pytest.mark.filterwarnings("ignore::lucid.LucidWarning")
@pytest.mark.parametrize("transform", [lucid.compile, lucid.func.vmap])
@pytest.mark.parametrize("function", [lambda x: x * 2, lambda x: print(end="") or x * 2])
def test_another_tracer_is_put_back(transform, function):
    def tracer(*_):
        return None

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        assert transform(function)(lucid.ones(1)).item() == 2
        assert (sys.gettrace(), gc.isenabled()) == (tracer, True)
    finally:
        sys.settrace(before)


def test_a_trace_keeps_no_argument_alive():
    class Batch:
        def __init__(self):
            self.items = [lucid.ones(1)]

    doubled, batch = lucid.compile(lambda batch: batch.items[0] * 2), Batch()
    assert doubled(batch).item() == 2
    references = weakref.ref(batch), weakref.ref(batch.items[0])
    del batch
    gc.collect()
    assert [each() for each in references] == [None, None]


def test_a_function_with_more_names_than_one_byte_counts(traces):
    world = {f"n{i}": 1 for i in range(300)}
    exec(f"def total(x): return x + {' + '.join(world)}", world)
    total = lucid.compile(world["total"])
    for world["n299"] in (1, 1, 5):
        assert total(lucid.zeros(1)).item() == 299 + world["n299"]
    assert len(traces) == 2


@pytest.mark.parametrize("is_method", [False, True])
def test_an_object_that_cannot_be_looked_at_runs_uncompiled(is_method):
    class Unhashable(type):
        __hash__ = None

    class Settings(metaclass=Unhashable):
        def scaled(self, x):
            return x * 2

    settings = Settings()
    scaled = lucid.compile(settings.scaled if is_method else lambda x: settings.scaled(x))
    with pytest.warns(lucid.LucidWarning, match="cannot be followed"):
        assert scaled(lucid.ones(1)).item() == 2
