"""L-BFGS against PyTorch's: the same path, in the same number of evaluations."""

import numpy as np
import pytest

import lucid
from tests.support.peers import peer

torch = peer("torch")

LOSSES = {
    "valley": lambda x, y: ((1 - x) ** 2).sum() + 10 * ((y - x**2) ** 2).sum(),
    "far away": lambda x, y: (((x - 40) ** 2 + 1) ** 0.5).sum() + (y**4).sum(),
    "waves": lambda x, y: (5 * x).sin().sum() + 0.1 * ((x - y) ** 2).sum() + (y.abs() ** 1.5).sum(),
}
WOLFE = {"line_search_fn": "strong_wolfe"}


class Run:
    def __init__(self, library, loss, options, dtype="float64"):
        starts = [-1.2, 0.5], [[1.0, 2.0]], [3.0]  # the last gets no gradient
        self.params = [library.tensor(np.array(x, dtype), requires_grad=True) for x in starts]
        self.optimizer = library.optim.LBFGS(self.params, **{"max_iter": 4, **options})
        self.loss, self.losses = loss, []

    def closure(self):
        self.optimizer.zero_grad()
        loss = self.loss(*self.params[:2])
        loss.backward()
        self.losses.append(loss.item())
        return loss

    def steps(self, count):
        self.losses = []
        firsts = [self.optimizer.step(self.closure).item() for _ in range(count)]
        return firsts + self.losses + [x for p in self.params for x in p.flatten().tolist()]


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.3, "history_size": 2},
        {**WOLFE, "max_eval": 20},
        {**WOLFE, "lr": 30, "max_eval": 20},
        {**WOLFE, "lr": 1e-3, "max_eval": 3},
        {"tolerance_change": 0.5},
    ],
    ids=str,
)
def test_the_path_matches_pytorch(name, options):
    ours, theirs = (Run(library, LOSSES[name], options) for library in (lucid, torch))
    assert ours.steps(2) == pytest.approx(theirs.steps(2), rel=1e-6)
    state, expected = (run.optimizer.state[run.params[0]] for run in (ours, theirs))
    assert state.keys() == expected.keys()
    assert (state["n_iter"], state["func_evals"]) == (expected["n_iter"], expected["func_evals"])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_pytorch_state_loads_and_goes_on(device, dtype):
    def loss(x, y):
        return ((x * y - (2 + 1j if dtype == "complex64" else 2)).abs() ** 2).sum()

    options = {**WOLFE, "max_iter": 2, "max_eval": 9}
    ours, theirs = (Run(library, loss, options, dtype) for library in (lucid, torch))
    assert ours.steps(1) == pytest.approx(theirs.steps(1), rel=1e-3)
    ours.optimizer.state.clear()
    ours.optimizer.load_state_dict(theirs.optimizer.state_dict())
    assert ours.steps(1) == pytest.approx(theirs.steps(1), rel=1e-3, abs=1e-5)
