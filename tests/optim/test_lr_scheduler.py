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
    ("MultiplicativeLR", {"lr_lambda": Warmup(3)}),
    ("MultiStepLR", {"milestones": [0, 2, 7, 7], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("ConstantLR", {"factor": 0.25}),
    ("LinearLR", {"start_factor": 0.1, "end_factor": 0.7, "total_iters": 8}),
    ("PolynomialLR", {"total_iters": 9, "power": 1.5}),
    ("CosineAnnealingWarmRestarts", {"T_0": 3}),
    ("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 2, "eta_min": 0.01}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": [1, 2], "step_size_up": 3, "mode": "triangular2"}),
    ("CyclicLR", {"base_lr": 0, "max_lr": 1, "step_size_up": 2, "mode": "exp_range", "gamma": 0.9}),
    ("CyclicLR", {"base_lr": 0, "max_lr": 1, "step_size_down": 3, "scale_fn": Warmup(4)}),
    ("OneCycleLR", {"max_lr": [1, 2], "total_steps": 24}),
    ("OneCycleLR", {"max_lr": 1, "epochs": 5, "steps_per_epoch": 5, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 30, "anneal_strategy": "linear"}),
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
        found += [group[key] for group in optimizer.param_groups for key in ("lr", "momentum")]
        found += schedulers[-1].get_last_lr()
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
    assert original.state_dict().keys() == resumed.state_dict().keys()
    second.load_state_dict(first.state_dict())
    resumed.load_state_dict(original.state_dict())
    assert rates(second, [resumed], 9) == pytest.approx(rates(first, [original], 9), rel=1e-12)


@every_schedule
@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, that `epoch` is deprecated
def test_jumping_to_an_epoch_matches_pytorch(name, options):
    found = []
    for library in (lucid, torch):
        scheduler = schedule(library, new_optimizer(library), name, options)
        found.append([scheduler.step(at) or scheduler.get_last_lr()[1] for at in (7, 2.5, 0, 20)])
    assert found[0] == pytest.approx(found[1], rel=1e-12, abs=1e-15)


def combined(library, kind, spec):
    optimizer, schedulers = new_optimizer(library), library.optim.lr_scheduler
    specs = [("LinearLR", {"total_iters": 3}), spec, ("ExponentialLR", {"gamma": 1.1})]
    parts = [schedule(library, optimizer, *each) for each in specs]
    if kind == "chained":
        return schedulers.ChainedScheduler(parts)
    return schedulers.SequentialLR(optimizer, parts, [3, 11])


@every_schedule
@pytest.mark.parametrize("kind", ["chained", "sequential"])
def test_combined_schedules_match_pytorch_and_take_its_state(name, options, kind):
    ours, theirs, resumed = (
        combined(each, kind, (name, options)) for each in (lucid, torch, lucid)
    )
    found = [rates(each.optimizer, [each], 5) for each in (ours, theirs)]
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    resumed.optimizer.load_state_dict(theirs.optimizer.state_dict())
    resumed.load_state_dict(theirs.state_dict())
    for so_far, each in zip(found, (resumed, theirs), strict=True):
        so_far += rates(each.optimizer, [each], 9)
    assert found[0] == pytest.approx(found[1], rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize(
    "options",
    [{"patience": 0, "min_lr": [0.01, 0]}, {"patience": 1, "cooldown": 2, "threshold_mode": "abs"}],
)
def test_plateaus_match_pytorch(mode, options):
    found = []
    for library in (lucid, torch):
        settings = {"mode": mode, "threshold": 0.2, **options}
        scheduler = schedule(library, new_optimizer(library), "ReduceLROnPlateau", settings)
        values = library.tensor([5, 4.5, 3, 3, float("nan"), 7, 7.5, 2, 2, 2, 2, -1, -1, -1])
        found.append([scheduler.step(each) or scheduler.state_dict() for each in values])
    assert found[0] == found[1]


def test_a_subclass_may_report_the_rate_of_an_optimiser_that_has_none():
    reporting = type("Reporting", (lr_scheduler.LRScheduler,), {"get_lr": lambda _: [0.5]})
    assert reporting(lucid.optim.Optimizer([lucid.ones(1)], {"lr": None})).get_last_lr() == [0.5]


def test_a_subclass_may_replace_step():
    def first_rates(library):
        class Doubling(library.optim.lr_scheduler.LRScheduler):
            def step(self, epoch=None):
                for group in self.optimizer.param_groups:
                    group["lr"] *= 2

        return [group["lr"] for group in Doubling(new_optimizer(library)).optimizer.param_groups]

    assert first_rates(lucid) == first_rates(torch)


@pytest.mark.parametrize("kind", ["chained", "sequential"])
def test_combined_schedules_work_in_a_compiled_step(unfused, kind):
    def weights(wrap):
        scheduler = combined(lucid, kind, ("OneCycleLR", {"max_lr": 1, "total_steps": 9}))
        (weight,) = scheduler.optimizer.param_groups[0]["params"]

        def step():
            weight.grad = lucid.ones(1)
            scheduler.optimizer.step()
            scheduler.step()

        step = wrap(step, [scheduler.optimizer, scheduler])
        return [step() or weight.item() for _ in range(7)]

    compiled = weights(lambda step, state: lucid.compile(step, state=state))
    assert compiled == pytest.approx(weights(lambda step, state: step))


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
        (lambda each: lr_scheduler.LinearLR(each, 0), "start_factor must be positive"),
        (lambda each: lr_scheduler.OneCycleLR(each, 1), "give total_steps"),
        (lambda each: lr_scheduler.OneCycleLR(each, 1, 5).step(6), "has 5 steps"),
        (lambda each: lr_scheduler.CyclicLR(each, 0, [1, 2, 3]), "a list of 2"),
        (lambda each: lr_scheduler.ReduceLROnPlateau(each, "lowest"), "mode must be one of"),
        (
            lambda each: lr_scheduler.SequentialLR(each, [lr_scheduler.StepLR(each, 1)], [2]),
            "need 0 milestones",
        ),
        (
            lambda each: lr_scheduler.ChainedScheduler([lr_scheduler.ReduceLROnPlateau(each)]),
            "without an argument",
        ),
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
