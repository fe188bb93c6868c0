"""Parameters that began together share the work on their step count, yet each has its own."""

import copy

import pytest

import lucid
from lucid._core import first_alike
from lucid.testing import assert_close

pytestmark = pytest.mark.usefixtures("unfused")


class Run:
    """Adam on three parameters: with one optimiser each, or one for all."""

    def __init__(self, together, compiled=False):
        self.params = [lucid.tensor([1.0, -2.0 * n], requires_grad=True) for n in range(3)]
        groups = [self.params] if together else [[each] for each in self.params]
        self.optimizers = [lucid.optim.Adam(each, 0.1) for each in groups]
        self.step = lucid.compile(self._step, state=self.optimizers) if compiled else self._step

    def _step(self, used=(0, 1, 2)):
        sum(self.params[n].pow(3).sum() for n in used).backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def state(self, n):
        return self.optimizers[n % len(self.optimizers)].state[self.params[n]]

    def counts(self):
        return [self.state(n)["step"] for n in range(3)]

    def reload(self):
        for optimizer in self.optimizers:
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))


EVENTS = {
    "the first rests": lambda run: run.step((1, 2)),
    "the last rests": lambda run: run.step((0, 1)),
    "one rests in a plain step": lambda run: run._step((0, 2)),
    "the first count is written": lambda run: run.state(0)["step"].fill_(20),
    "the last count is written": lambda run: run.state(2)["step"].zero_(),
    "a count is replaced": lambda run: run.state(1).update(step=lucid.tensor(20.0)),
    "a count becomes a view": lambda run: run.state(1).update(step=lucid.arange(9.0)[7]),
    "one starts afresh": lambda run: run.state(1).clear(),
    "the state is loaded": Run.reload,
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("event", EVENTS)
def test_parameters_may_fall_out_of_step(event, compiled):
    runs = Run(together=True, compiled=compiled), Run(together=False)
    for run in runs:
        for _ in range(2):
            run.step(), run.step(), run.step()
            EVENTS[event](run)
        run.step(), run.step()
    assert_close(*[[[each.detach() for each in run.params], run.counts()] for run in runs])


@pytest.mark.parametrize("compiled", [False, True])
def test_counts_that_are_in_step_stay_one_value(compiled, traces):
    run = Run(together=True, compiled=compiled)
    for _ in range(6):
        run.step()
    assert first_alike(run.counts()) == [0, 0, 0]
    assert [count.item() for count in run.counts()] == [6] * 3
    assert len(traces) == (2 if compiled else 0)
