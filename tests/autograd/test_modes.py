from concurrent.futures import ThreadPoolExecutor

import pytest

import lucid


def recording():
    return (lucid.ones(1, requires_grad=True) * 2).requires_grad


def test_modes_nest_and_survive_exceptions():
    with pytest.raises(KeyError), lucid.no_grad():
        with lucid.enable_grad():
            assert recording()
        assert not recording()
        raise KeyError
    assert recording() and lucid.is_grad_enabled()


@pytest.mark.parametrize(
    "decorator",
    [
        lambda: lucid.no_grad,
        lucid.no_grad,
        lucid.inference_mode,
        lambda: lucid.set_grad_enabled(False),
    ],
)
def test_decorators_cover_functions_and_each_step_of_a_generator(decorator):
    def steps():
        yield recording()
        yield recording()

    assert not decorator()(recording)()
    assert [(inside, recording()) for inside in decorator()(steps)()] == [(False, True)] * 2


def test_set_grad_enabled_as_a_call_and_as_a_block():
    with lucid.set_grad_enabled(False):
        assert not recording()
    lucid.set_grad_enabled(False)
    assert not recording()
    lucid.set_grad_enabled(True)
    assert recording()


def test_each_thread_has_its_own_mode():
    with lucid.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(recording).result()
