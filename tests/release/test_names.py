"""No released name or parameter disappears, and public objects go by public names."""

import inspect
import operator
import pkgutil
import traceback
import typing

import pytest

import lucid
from tests.release import surface
from tests.release.recorded import lines_of


def signature(text):
    return inspect.signature(eval(f"lambda {text[1:-1]}: None"))


def broken_calls(old, new):
    """Yield each way in which a call that suits the `old` signature could fail or change."""
    before, after = signature(old).parameters, signature(new).parameters
    matched = set()
    for position, was in enumerate(before.values()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            now = next((each for each in after.values() if each.kind is was.kind), None)
        elif was.kind is was.POSITIONAL_ONLY:
            now = next(iter([*after.values()][position:]), None)
        else:
            now = after.get(was.name)
        if now is None:
            yield f"{was.name} is gone"
            continue
        matched.add(now.name)
        widened = was.kind in (was.POSITIONAL_ONLY, was.KEYWORD_ONLY)
        if now.kind is not was.kind and not (widened and now.kind is now.POSITIONAL_OR_KEYWORD):
            yield f"{was.name} is now {now.kind.description}"
        if was.kind <= was.VAR_POSITIONAL and [*after].index(now.name) != position:
            yield f"{was.name} has moved"
        if was.default is not was.empty and repr(now.default) != repr(was.default):
            yield f"{was.name} has another default"
    for now in after.values():
        is_optional = now.default is not now.empty or "*" in str(now)
        if now.name not in matched and not is_optional:
            yield f"{now.name} is new and required"


def with_options_spelled_out(old):
    """Replace a factory's `**options` by the only three keywords that it ever took."""
    keywords = "dtype=None, device=None, requires_grad=False"
    return old.replace("**options", keywords if old.count("*") > 2 else f"*, {keywords}")


def faults(line):
    path, _, detail = line.partition(" ")
    try:
        member = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return ["it is gone"]
    owner, _, name = path.rpartition(".")
    holder = pkgutil.resolve_name(owner)
    if inspect.ismodule(holder) and name not in surface.names_in(holder):
        return ["it is not in __all__"]
    if detail.startswith("("):
        if name.startswith("__") and hasattr(operator, name):  # Python passes these by position
            detail = detail if "/" in detail or "*" in detail else f"{detail[:-1]}, /)"
        detail = with_options_spelled_out(detail)
        return list(broken_calls(detail, surface.parameters_of(member)))
    if detail.startswith("is "):
        holds = issubclass(member, pkgutil.resolve_name(detail.removeprefix("is ")))
    elif detail == "settable":
        holds = member.fset if isinstance(member, property) else inspect.isdatadescriptor(member)
    else:
        holds = detail != "property" or not callable(member)
    return [] if holds else [f"no longer: {detail}"]


def test_every_released_name_and_parameter_is_still_there():
    found = [f"{line}: {fault}" for line in lines_of("signatures.txt") for fault in faults(line)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("(x, /, dim, keep=False, *, out=None)", []),
        ("(input, dim=0, keep=False, out=None, *rest, more=1)", []),
        ("(x, /, axis, keep=False, *, out=None)", ["dim is gone", "axis is new and required"]),
        ("(x, /, dim, more=1, keep=False, *, out=None)", ["keep has moved"]),
        ("(x, /, dim, *, keep=False, out=None)", ["keep is now keyword-only"]),
        ("(x, dim, /, keep=False, *, out=None)", ["dim is now positional-only"]),
        ("(x, /, dim, keep=0, *, out)", ["keep has another default", "out has another default"]),
    ],
)
def test_a_changed_signature_is_noticed(new, expected):
    assert list(broken_calls("(x, /, dim, keep=False, *, out=None)", new)) == expected


def test_public_objects_have_a_public_module():
    members = surface.functions_and_classes().items()
    private = [path for path, each in members if not surface.is_public(each.__module__)]
    assert [path for path in private if surface.has_own_name(path)] == []


@pytest.mark.parametrize(
    "path", ["lucid.InvalidIndex", "lucid.MissingAttribute", "lucid.linalg.LinAlgError"]
)
def test_a_traceback_gives_the_public_name(path):
    assert traceback.format_exception(pkgutil.resolve_name(path)("why")) == [f"{path}: why\n"]


def test_annotations_and_source_can_still_be_read():
    for member in surface.functions_and_classes().values():
        # The private attributes of a tensor have types that only a type checker can resolve.
        if inspect.isclass(member) and not issubclass(member, lucid.Tensor):
            typing.get_type_hints(member)
    assert typing.get_type_hints(lucid.finfo)["bits"] is int  # not `lucid.int`
    assert typing.get_type_hints(lucid.randperm)["n"] is int
    assert "def forward" in inspect.getsource(lucid.nn.Linear.forward)
