"""Functions that could tell a stand-in from the real tensor still give their uncompiled results."""

import dataclasses
from contextlib import nullcontext

import pytest

import lucid
from lucid.autograd import grad

pytestmark = pytest.mark.usefixtures("unfused")


@dataclasses.dataclass
class Hidden:
    h: object


def leaf_by_two_names(wrap, w):
    wrap(lambda a: (a * w).sum().backward(), state=[w])(w)
    return w.grad


def input_computed_from_another(wrap, w):
    return wrap(lambda u, x: grad((u * x).sum(), x)[0])(w * w, w)


def dependence_that_lies_outside(wrap, w):
    return wrap(lambda u, x: grad(u.sum(), x)[0])(w * w, w)


def outside_hook(wrap, w):
    w.register_hook(lambda g: g * 10)
    return wrap(lambda a: grad((a * a).sum(), a)[0])(w)


def hook_for_a_later_pass(wrap, w):
    total = lucid.zeros(3)

    def f(a):
        hidden = a * 2
        hidden.register_hook(total.add_)
        return hidden.sum()

    wrap(f, state=[total])(w).backward()
    return total


def retain_grad_of_an_argument(wrap, w):
    argument = w * 2
    wrap(lambda a: a.retain_grad() or (a * a).sum())(argument).backward()
    return argument.grad


def field_of_a_dataclass(wrap, w):
    hidden, step = Hidden(w.detach()), wrap(lambda p: setattr(p, "h", p.h + 1))
    step(hidden), step(hidden)
    return hidden.h


def shape_changed_in_place(wrap, w):
    x = lucid.zeros(2, 3)
    row = x[0]
    wrap(lambda a: a.t_() * 1)(x)
    row += 1
    return x


def class_attribute_hidden_later(wrap, w):
    class Scaler:
        scale = w.detach()

        def scaled(self, a):
            return a * self.scale

    scaler = Scaler()
    f = wrap(scaler.scaled)
    f(w)
    scaler.scale = scaler.scale + 1
    return f(w)


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (leaf_by_two_names, None),
        (input_computed_from_another, "history or the hooks of `u`"),
        (dependence_that_lies_outside, "history or the hooks of `u`"),
        (outside_hook, "history or the hooks of `a`"),
        (hook_for_a_later_pass, "leaves a hook"),
        (retain_grad_of_an_argument, "`retain_grad`"),
        (field_of_a_dataclass, "changes `p.h`"),
        (shape_changed_in_place, "shape, layout or dtype of `a`"),
        (class_attribute_hidden_later, None),
    ],
)
def test_compiled_equals_uncompiled(program, reason):
    def run(wrap):
        return program(wrap, lucid.tensor([1.0, 2.0, 3.0], requires_grad=True)).tolist()

    with pytest.warns(lucid.LucidWarning, match=reason) if reason else nullcontext():
        assert run(lucid.compile) == run(lambda f, state=(): f)
