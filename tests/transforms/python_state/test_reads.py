"""Whatever way a compiled function reads a Python value, it sees a change of it.

Each scene gives a function of one tensor, and another that changes what the first one reads.
"""

import argparse
import collections
import contextlib
import copy
import copyreg
import dataclasses
import enum
import functools
import operator
import os
import sys
import typing
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import lucid
from lucid import nn

pytestmark = pytest.mark.usefixtures("unfused")

SCENES = []
SETTING = 2
VARIABLE = "LUCID_TEST_SCALE"


def scene(function):
    SCENES.append(pytest.param(function, id=function.__name__))


def reading(make, change, **reads):
    """Add a scene for each way to read a number from what `make` gives."""
    for name, read in reads.items():

        def build(read=read):
            holder = make()
            return lambda x: x * read(holder), lambda: change(holder)

        SCENES.append(pytest.param(build, id=name))


class Plain:
    def __init__(self):
        self.scale = 2

    @property
    def doubled(self):
        return self.scale * 2

    def __float__(self):
        return float(self.scale)

    def __call__(self):
        return self.scale

    def __iter__(self):
        yield self.scale


class Child(Plain):
    def __call__(self):
        return super().__call__() + 1


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: int = 2


@typing.runtime_checkable
class HasExtra(typing.Protocol):
    extra: int


class Forwarding:
    def __init__(self):
        self.inner = Plain()

    def __getattr__(self, name):
        return getattr(self.inner, name)


def rescale(holder):
    holder.scale = 3


def through_a_pattern(holder):
    match holder:
        case Plain(scale=scale):
            return scale


def or_else(holder):
    try:
        return [holder][0].extra
    except AttributeError:
        return 1


SCALE_OF = operator.attrgetter("scale")

reading(
    Plain,
    rescale,
    attribute=lambda h: h.scale,
    attribute_of_a_result=lambda h: max([h]).scale,
    by_property=lambda h: h.doubled,
    by_dunder=lambda h: sum(map(float, [h])),
    by_generator=lambda h: sum(h),
    by_computed_name=lambda h: getattr(h, "SCALE".lower()),
    by_vars=lambda h: vars(h)["scale"],
    by_dict=lambda h: sum(h.__dict__.values()),
    by_attrgetter=lambda h: operator.attrgetter("scale")(h),
    by_ready_attrgetter=lambda h: SCALE_OF(h),
    by_format=lambda h: int("{0.scale}".format(h)),  # noqa: UP030, UP032
    by_pattern=through_a_pattern,
    by_copy=lambda h: copy.copy(h).scale,
    by_deepcopy=lambda h: copy.deepcopy(h).scale,
    by_comprehension=lambda h: sum([h.scale * h.scale for h in (h, h)]),
    by_sort_key=lambda h: sorted([h, 2.5], key=float).index(2.5) + 1,
)
reading(Child, rescale, by_super=lambda h: h())
reading(
    Plain,
    lambda h: setattr(h, "extra", 5),
    absent=lambda h: getattr(h, "extra", 1),
    absent_from_a_result=lambda h: getattr(max([h]), "extra", 1),
    absent_and_caught=or_else,
    absent_from_a_protocol=lambda h: 1 + isinstance(h, HasExtra),
)
reading(Plain, lambda h: delattr(h, "scale"), deleted=lambda h: 1 + hasattr(h, "scale"))
reading(Plain, lambda h: setattr(h, "__class__", Child), class_swapped=lambda h: h())
reading(
    Slotted,
    rescale,
    slot=lambda h: h.scale,
    slot_by_astuple=lambda h: dataclasses.astuple(h)[0],
    slot_by_replace=lambda h: dataclasses.replace(h).scale,
    slot_by_equality=lambda h: 1 + (h == Slotted()),
)
reading(Forwarding, lambda h: rescale(h.inner), forwarded=lambda h: h.scale)
reading(lambda: argparse.Namespace(scale=2), rescale, options=lambda h: h.scale)
reading(
    lambda: SimpleNamespace(scale=2),
    rescale,
    namespace=lambda h: h.scale,
    namespace_compared=lambda h: 1 + (h == SimpleNamespace(scale=2)),
    namespace_shown=lambda h: int(f"{h}"[-2]),
    namespace_in_a_list_compared=lambda h: 1 + ([h] == [SimpleNamespace(scale=2)]),
    namespace_shown_by_percent=lambda h: int(("%s" % h)[-2]),  # noqa: UP031
)
reading(
    lambda: type("Made", (), {"scale": 2})(),
    lambda h: rescale(type(h)),
    class_attribute=lambda h: h.scale,
    class_attribute_by_type=lambda h: type(h).scale,
    class_attribute_by_dunder=lambda h: h.__class__.scale,
    class_attribute_by_a_new_subclass=lambda h: type("Sub", (type(h),), {})().scale,
    class_attribute_by_vars=lambda h: vars(type(h))["scale"],
)
reading(lambda: type("Made", (), {"scale": 2})(), rescale, shadowed=lambda h: max([h]).scale)
reading(
    lambda: type("Made", (Plain,), {})(),
    lambda h: setattr(type(h), "__call__", lambda self: 7),
    method_overridden_later=lambda h: h(),
)
reading(lambda: ModuleType("settings"), rescale, module=lambda h: getattr(h, "scale", 2))
reading(lambda: lambda: None, rescale, function_attribute=lambda h: getattr(h, "scale", 2))
reading(lambda: lucid.ones(1), rescale, tensor_attribute=lambda h: getattr(max([h]), "scale", 2))
reading(
    lambda: {"scale": 2},
    lambda h: h.update(scale=3, extra=1),
    item=lambda h: h["scale"],
    item_by_get=lambda h: h.get("extra", 5),
    item_by_in=lambda h: 1 + ("extra" in h),
    item_by_values=lambda h: sum(h.values()),
    item_by_unpacking=lambda h: dict(**h)["scale"],
    item_by_percent=lambda h: int("%(scale)d" % h),  # noqa: UP031
)
reading(
    lambda: collections.OrderedDict(a=2, b=3),
    lambda h: h.move_to_end("a"),
    order=lambda h: next(iter(h.values())),
)
reading(
    list,
    lambda h: h.append(3),
    empty_list=lambda h: 1 + len(h),
    empty_list_tested=lambda h: 2 if h else 1,
    empty_list_to_numpy=lambda h: 1 + float(np.sum(h)),
    empty_list_to_lucid=lambda h: 1 + lucid.tensor(h).sum(),
)
reading(set, lambda h: h.add(3), set_member=lambda h: 1 + (3 in h))
reading(lambda: ([2],), lambda h: h[0].insert(0, 3), nested=lambda h: h[0][0])
reading(lambda: collections.deque([2], 1), lambda h: h.append(3), deque=lambda h: h[0])
reading(lambda: collections.Counter("aa"), lambda h: h.update("a"), counter=lambda h: h["a"])
reading(lambda: collections.ChainMap({}, {"a": 2}), lambda h: h.update(a=3), chain=lambda h: h["a"])
reading(
    lambda: np.array([2.0, 2.0], np.float32),
    lambda h: h[:1].fill(3),
    array=lucid.tensor,
    array_element=lambda h: float(h[0]),
    array_method=lambda h: float(h.sum()),
    array_function=lambda h: lucid.tensor(np.exp(h)),
)
reading(lambda: np.ones(2)[:1], lambda h: h.base[1:].fill(3), base=lambda h: float(h.base[1]))
reading(lambda: [0.0], lambda h: h.__setitem__(0, -0.0), sign_of_zero=lambda h: h[0])
reading(lambda: [1], lambda h: h.__setitem__(0, True), type_of_one=lambda h: len(str(h[0])))
reading(
    lambda: [lucid.ones(2)],
    lambda h: h.__setitem__(0, lucid.ones(3).long()),
    length=lambda h: len(h[0]),
    dtype=lambda h: h[0].element_size(),
)
reading(
    lambda: [lucid.ones(2, 2)],
    lambda h: h.__setitem__(0, lucid.ones(2, 2).T),
    contiguity=lambda h: 1 + h[0].is_contiguous(),
    strides=lambda h: h[0].stride(0),
)
reading(
    lambda: lucid.ones(1, requires_grad=True),
    lambda h: h.sum().backward(),
    has_gradient=lambda h: 1 + (h.grad is None),
)
reading(
    nn.Dropout,
    lambda h: h.eval(),
    training=lambda h: 1 + h.training,
    training_of_a_result=lambda h: 1 + max([h]).training,
)
reading(
    lambda: nn.Sequential(nn.LeakyReLU(0.5)),
    lambda h: setattr(h[0], "negative_slope", 0.25),
    setting_of_a_layer=lambda h: h(-lucid.ones(1)),
    setting_in_repr=lambda h: len(repr(h)),
)
reading(
    lambda: nn.Unflatten(0, [1, 2]),
    lambda h: setattr(h, "unflattened_size", [2, 1]),
    list_of_a_layer=lambda h: len(h(lucid.ones(2))),
)
reading(
    lambda: nn.TransformerEncoderLayer(2, 1, 2, dropout=0),
    lambda h: setattr(h.norm2, "eps", 5.0),
    setting_of_a_child=lambda h: h(lucid.eye(2))[0, 0].detach(),
)
reading(
    nn.ReLU,
    lambda h: setattr(h, "forward", lucid.neg),
    forward_replaced=lambda h: h(lucid.ones(1)),
)
reading(
    lambda: lucid.optim.SGD([lucid.ones(1, requires_grad=True)], 0.5),
    lambda h: h.param_groups[0].update(lr=0.25),
    learning_rate=lambda h: h.param_groups[0]["lr"],
)
reading(
    lambda: lucid.optim.lr_scheduler.StepLR(lucid.optim.SGD([lucid.ones(1)], 0.5), 1),
    lambda h: h.step(),
    last_learning_rate=lambda h: h.get_last_lr()[0],
    schedule_state=lambda h: 1 + h.state_dict()["last_epoch"],
)
reading(
    lambda: None,
    lambda _: globals().update(SETTING=3),
    global_variable=lambda _: SETTING,
    global_by_module=lambda _: THIS.SETTING,
    global_in_a_class_body=lambda _: type("Local", (), {"scale": SETTING}).scale,
    global_in_a_numpy_callback=lambda _: float(VECTORISED(1)),
)
reading(
    lambda: None,
    lambda _: os.environ.update({VARIABLE: "3"}),
    environment=lambda _: int(os.environ.get(VARIABLE, "2")),
    environment_by_getenv=lambda _: int(os.getenv(VARIABLE, "2")),
)
THIS = sys.modules[__name__]
VECTORISED = np.vectorize(lambda n: n * SETTING)


@scene
def closure_variable():
    scale = 2

    def change():
        nonlocal scale
        scale = 3

    return lambda x: sum(x * scale for _ in range(2)), change


@scene
def closure_variable_hidden_by_a_comprehension():
    scales = [2]

    def scaled(x):
        return sum([x * scales[0] for scales in ([3], [4])]) * scales[0]

    return scaled, lambda: scales.insert(0, 5)


@scene
def function_replaced():
    steps = [lucid.sin]
    return lambda x: steps[0](x), lambda: steps.insert(0, lambda x: x * 2)


@scene
def mutable_default():
    def scaled(x, scales=[2]):  # noqa: B006
        return x * scales[-1]

    return scaled, lambda: scaled.__defaults__[0].append(3)


@scene
def keyword_default():
    def scaled(x, *, scale=2):
        return x * scale

    return lambda x: scaled(x), lambda: scaled.__kwdefaults__.update(scale=3)


@scene
def code_reloaded():
    def scaled(x):
        return x * 2

    return scaled, lambda: setattr(scaled, "__code__", (lambda x: x * 3).__code__)


@scene
def partial_keywords():
    scaled = functools.partial(lucid.add, other=2)
    return scaled, lambda: scaled.keywords.update(other=3)


@scene
def method_of_a_builtin():
    scales = [2]
    length, last = scales.__len__, scales.__getitem__
    return lambda x: x * length() + last(0), lambda: scales.append(3)


@scene
def held_by_a_callable_in_c():
    extra = [2]
    extended = operator.methodcaller("__add__", extra)
    return lambda x: x * len(extended([])), lambda: extra.append(3)


@scene
def held_by_a_sort_key():
    signs = [1]
    key = functools.cmp_to_key(lambda a, b, signs=signs: (a - b) * signs[0])
    return lambda x: x * min([2, 3], key=key), lambda: signs.insert(0, -1)


@scene
def context_manager():
    holder = Plain()

    @contextlib.contextmanager
    def doubled():
        holder.scale *= 2
        try:
            yield holder.scale
        finally:
            holder.scale //= 2

    @lucid.no_grad()
    def scaled(x):
        with doubled() as scale:
            return x * scale

    return scaled, lambda: rescale(holder)


@scene
def enum_member():
    Mode = enum.Enum("Mode", {"LOW": 2, "HIGH": 3})
    holder = SimpleNamespace(mode=Mode.LOW)
    return lambda x: x * holder.mode.value + (holder.mode is Mode(2)), (
        lambda: setattr(holder, "mode", Mode.HIGH)
    )


@scene
def cached_property():
    class Lazy:
        @functools.cached_property
        def scale(self):
            return 2

    holder = Lazy()
    assert holder.scale == 2
    return lambda x: x * holder.scale, lambda: rescale(holder)


@scene
def identity_by_id():
    first, second = Plain(), Plain()
    scales, current = {id(first): 2, id(second): 3}, [first]
    return lambda x: x * scales[id(current[0])], lambda: current.insert(0, second)


@scene
def identity_of_two_places():
    pair = [Plain(), Plain()]
    return lambda x: x + (pair[0] is pair[1]), lambda: pair.__setitem__(0, pair[1])


@scene
def custom_function():
    class Scale(lucid.autograd.Function):
        factor = 2

        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return grad * Scale.factor

    return lucid.func.grad(lambda x: Scale.apply(x).sum()), lambda: setattr(Scale, "factor", 3)


@scene
def under_other_transforms():
    holder = Plain()
    inner = lucid.func.vmap(lucid.compile(lambda x: x * holder.scale))
    return inner, lambda: rescale(holder)


@scene
def compiled_module_inside():
    layer = nn.LeakyReLU(0.5)
    inner = lucid.compile(layer)
    return lambda x: inner(-x), lambda: setattr(layer, "negative_slope", 0.25)


@pytest.fixture(autouse=True)
def _restored(monkeypatch):
    monkeypatch.setitem(globals(), "SETTING", 2)
    monkeypatch.setenv(VARIABLE, "2")


@pytest.mark.parametrize("build", SCENES)
def test_a_change_is_seen_and_nothing_else_is_traced(build, traces):
    function, change = build()
    compiled, x, seen = lucid.compile(function), lucid.tensor([1.0, 2.0]), []
    for _ in range(2):
        seen.append(repr(function(x)))
        traces.clear()
        assert [repr(compiled(x)) for _ in range(3)] == [seen[-1]] * 3
        assert len(traces) == 1
        if len(seen) == 1:
            change()
    assert seen[0] != seen[1]


@pytest.mark.parametrize("make", [Plain, lambda: SimpleNamespace(scale=2), nn.Module])
def test_a_value_that_is_not_read_may_keep_changing(make, traces):
    holder = make()
    holder.scale = 2
    scaled = lucid.compile(lambda x: x * holder.scale)
    for holder.step in range(20):
        assert scaled(lucid.ones(1)).item() == 2
    assert len(traces) == 1


def test_a_setting_that_comes_back_finds_its_trace(traces):
    layer = nn.LeakyReLU()
    compiled = lucid.compile(layer)
    for layer.negative_slope in [0.5, 0.25] * 10:
        assert compiled(-lucid.ones(1)).item() == -layer.negative_slope
    assert len(traces) == 2


@pytest.mark.parametrize("cache", [functools.cache, functools.lru_cache(2)])
def test_a_cached_function_is_filled_by_a_plain_call_and_then_compiled(cache, traces):
    start = 0
    table = cache(lambda n: lucid.arange(n) + start)
    shifted = lucid.compile(lambda x: x + table(len(x)))
    for _ in range(3):
        assert shifted(lucid.zeros(2)).tolist() == [0, 1]
    assert len(traces) == 2
    start = 5
    table(2).add_(1)
    assert shifted(lucid.zeros(2)).tolist() == [1, 2]
    table.cache_clear(), table(2)
    assert shifted(lucid.zeros(2)).tolist() == [5, 6]


def test_arguments_are_themselves(traces):
    weight, other = nn.Parameter(lucid.ones(1)), nn.Parameter(lucid.ones(1))
    weight.boost, rates = 10, {weight: 5}
    scaled = lucid.compile(
        lambda p: p * rates.get(p, 1) * getattr(p, "boost", 1) + isinstance(p, nn.Parameter)
    )
    assert [scaled(p).item() for p in (weight, other, lucid.ones(1), weight)] == [51, 2, 1, 51]


def test_a_compiled_module_hands_its_hooks_the_module_itself():
    layer = nn.ReLU()
    scales = {layer: 3}
    layer.register_forward_hook(lambda module, args, y: y * scales.get(module, 1))
    compiled = lucid.compile(layer)
    assert compiled(lucid.ones(1)).item() == 3
    assert copy.deepcopy(compiled)(lucid.ones(1)).item() == 1


def test_a_layer_that_looks_up_its_weights_by_name(traces):
    layer, x = nn.GRUCell(2, 1), lucid.ones(2)
    weight = layer.weight_ih.detach()
    del layer.weight_ih
    compiled = lucid.compile(lambda x: layer.eval()(x))
    for layer.weight_ih in (weight, weight + 1):
        lucid.testing.assert_close(compiled(x), layer.train()(x))
    assert len(traces) == 1


def test_the_process_group_is_watched():
    joined = lucid.compile(lambda x: x + lucid.distributed.is_initialized())
    assert joined(lucid.zeros(1)).item() == 0
    lucid.distributed.init_process_group()
    try:
        assert joined(lucid.zeros(1)).item() == 1
    finally:
        lucid.distributed.destroy_process_group()


def test_copying_compiles_whatever_other_libraries_have_registered(monkeypatch, traces):
    monkeypatch.setitem(copyreg.dispatch_table, memoryview, print)
    compiled = lucid.compile(lambda x, sizes: x * copy.deepcopy(sizes)[0].real)
    holder = collections.UserList([2])
    assert [compiled(lucid.ones(()), holder).item() for _ in range(2)] == [2, 2]
    assert len(traces) == 1
