"""A compiled step does what the plain one does, and is not traced again for a new number."""

from contextlib import nullcontext

import pytest

import lucid
from lucid import optim
from lucid.optim import lr_scheduler
from lucid.testing import assert_close


class SignDescent(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @lucid.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for param in group["params"]:
                param -= group["lr"] * param.grad.sign()


class Run:
    def __init__(self, new_optimizer, compiled, schedule_inside=True):
        self.weight = lucid.tensor([1.0, -2.0, 3.0], requires_grad=True)
        self.optimizer = new_optimizer([self.weight])
        self.scheduler = lr_scheduler.CosineAnnealingLR(self.optimizer, 12)
        self.schedule_inside = schedule_inside
        state = [self.optimizer, self.scheduler]
        self.step = lucid.compile(self._step, state=state) if compiled else self._step

    def _step(self, index):
        self.optimizer.zero_grad()
        (self.weight[index] ** 2).sum().backward()
        self.optimizer.step()
        if self.schedule_inside:
            self.scheduler.step()

    def train(self, steps):
        for step in range(steps):
            self.step(lucid.tensor([step % 3, 0]))
            if not self.schedule_inside:
                self.scheduler.step()

    def result(self):
        state = self.optimizer.state_dict()["state"]
        return [
            self.weight.detach(),
            state,
            self.scheduler.get_last_lr(),
            self.scheduler.last_epoch,
        ]


OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(params, 0.1, momentum=0.9, dampening=0.5),
    "AdamW": lambda params: optim.AdamW(params, 0.1, amsgrad=True),
    "RMSprop": lambda params: optim.RMSprop(params, momentum=0.5, centered=True),
}


@pytest.mark.parametrize("schedule_inside", [False, True])
@pytest.mark.parametrize("name", [*OPTIMIZERS, "custom"])
def test_a_schedule_reaches_the_compiled_step(device, unfused, traces, name, schedule_inside):
    new_optimizer = OPTIMIZERS.get(name, lambda params: SignDescent(params, 0.1))
    plain, compiled = (Run(new_optimizer, flag, schedule_inside) for flag in (False, True))
    plain.train(8)
    reads_what_changes = name == "custom" and schedule_inside
    with pytest.warns(lucid.LucidWarning, match="'lr'") if reads_what_changes else nullcontext():
        compiled.train(8)
    assert_close(compiled.result(), plain.result())
    if name != "custom":
        assert len(traces) == 2  # before and after the state exists


@pytest.mark.parametrize(
    "change",
    [
        lambda optimizer: optimizer.param_groups[0].update(momentum=0),
        lambda optimizer: optimizer.param_groups[0].update(momentum=0.2, weight_decay=0.3),
        lambda optimizer: optimizer.param_groups[0].update(maximize=True),
        lambda optimizer: optimizer.state.clear(),
        lambda optimizer: optimizer.load_state_dict(optimizer.state_dict()),
    ],
)
def test_changes_between_calls_are_seen(unfused, change):
    plain, compiled = (Run(OPTIMIZERS["SGD"], flag) for flag in (False, True))
    for run in (plain, compiled):
        run.train(3)
        change(run.optimizer)
        run.train(3)
    assert_close(compiled.result(), plain.result())


def test_fused_kernels_give_the_same():
    plain, compiled = (Run(OPTIMIZERS["AdamW"], flag) for flag in (False, True))
    for run in (plain, compiled):
        run._step(lucid.tensor([0, 1]))  # with the state in place, one trace is enough
        run.train(4)
    assert_close(compiled.result(), plain.result())


def test_a_call_that_fails_moves_neither_optimizer_nor_schedule(unfused):
    plain, compiled = (Run(OPTIMIZERS["AdamW"], flag) for flag in (False, True))
    for run in (plain, compiled):
        run.train(3)
        with pytest.raises(IndexError):
            run.step(lucid.tensor([0, 7]))
        run.train(1)
    assert_close(compiled.result(), plain.result())
