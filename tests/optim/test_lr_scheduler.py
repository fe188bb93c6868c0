"""Learning-rate schedules against PyTorch's."""

import pytest

import lucid
from lucid.optim import lr_scheduler
from tests.support.peers import peer

torch = peer("torch")


class Warmup:
    def __init__(self, length):
        self.length = length

    def __call__(self, step):
        return min(1, (step + 1) / self.length)


SCHEDULES = [
    ("StepLR", {"step_size": 3, "gamma": 0.5}),
    ("CosineAnnealingLR", {"T_max": 5}),
    ("CosineAnnealingLR", {"T_max": 1, "eta_min": 0.01}),
    ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.01}),
    ("LambdaLR", {"lr_lambda": lambda step: 0.9**step}),
    ("LambdaLR", {"lr_lambda": [Warmup(8), lambda step: 1 / (step + 1)]}),
]
every_schedule = pytest.mark.parametrize(("name", "options"), SCHEDULES)


def new_optimizer(library=lucid):
    groups = [{"params": library.zeros(1, requires_grad=True), "lr": lr} for lr in (0.1, 2)]
    return library.optim.SGD(groups)


def schedule(library, optimizer, name, options):
    return getattr(library.optim.lr_scheduler, name)(optimizer, **options)


def rates(optimizer, schedulers, steps):
    found = []
    for _ in range(steps):
        found += [group["lr"] for group in optimizer.param_groups] + schedulers[-1].get_last_lr()
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return found


@every_schedule
@pytest.mark.parametrize("combined", [False, True])
def test_rates_match_pytorch(name, options, combined):
    found = []
    for library in (lucid, torch):
        optimizer = new_optimizer(library)
        specs = [("StepLR", {"step_size": 4, "gamma": 0.99})] * combined + [(name, options)]
        found.append(rates(optimizer, [schedule(library, optimizer, *each) for each in specs], 24))
    assert found[0] == pytest.approx(found[1], rel=1e-12, abs=1e-15)


@every_schedule
@pytest.mark.parametrize("stop", [5, 6])
def test_resuming_by_last_epoch_matches_pytorch(name, options, stop):
    found = []
    for library in (lucid, torch):
        optimizer = new_optimizer(library)
        rates(optimizer, [schedule(library, optimizer, name, options)], stop)
        resumed = schedule(library, optimizer, name, {**options, "last_epoch": stop - 1})
        found.append(rates(optimizer, [resumed], 8))
    assert found[0] == pytest.approx(found[1], rel=1e-12, abs=1e-15)


@every_schedule
@pytest.mark.parametrize(("source", "target"), [(lucid, lucid), (torch, lucid), (lucid, torch)])
def test_state_moves_between_the_libraries(name, options, source, target):
    first, second = new_optimizer(source), new_optimizer(target)
    original, resumed = (
        schedule(source, first, name, options),
        schedule(target, second, name, options),
    )
    rates(first, [original], 4)
    second.load_state_dict(first.state_dict())
    resumed.load_state_dict(original.state_dict())
    assert rates(second, [resumed], 9) == pytest.approx(rates(first, [original], 9), rel=1e-12)


def test_a_callable_object_is_saved():
    saved = lr_scheduler.LambdaLR(new_optimizer(), Warmup(8)).state_dict()
    warmup = Warmup(2)
    lr_scheduler.LambdaLR(new_optimizer(), warmup).load_state_dict(saved)
    assert warmup.length == 8


def test_a_failed_step_changes_nothing():
    optimizer = new_optimizer()
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda step: 0.5)
    before = scheduler.state_dict()
    optimizer.add_param_group({"params": lucid.zeros(1)})
    with pytest.raises(lucid.InvalidArgument, match="covers 2 groups"):
        scheduler.step()
    assert scheduler.state_dict() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: lr_scheduler.StepLR([], 1), "expected a lucid.optim.Optimizer"),
        (lambda each: lr_scheduler.StepLR(each, 0), "step_size must be positive"),
        (lambda each: lr_scheduler.StepLR(each, 2, last_epoch=3), "initial_lr"),
        (lambda each: lr_scheduler.CosineAnnealingLR(each, 0), "T_max must be positive"),
        (lambda each: lr_scheduler.LambdaLR(each, [abs]), "a list of 2"),
        (lambda each: lr_scheduler.LambdaLR(each, 0.5), "must be a function"),
        (
            lambda each: lr_scheduler.StepLR(each, 2).load_state_dict(
                lr_scheduler.CosineAnnealingLR(each, 2).state_dict()
            ),
            "lacks",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        call(new_optimizer())
