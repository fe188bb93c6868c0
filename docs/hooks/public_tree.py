"""A Griffe extension that shows mkdocstrings the public API in place of the source tree."""

import builtins
import functools
import inspect
import re

import griffe
from public_api import home_of, members_of_class, modules
from type_links import link_to, linked, signature_of

_KINDS = dict(zip(type(inspect.Parameter.POSITIONAL_ONLY), griffe.ParameterKind, strict=True))


class PublicTree(griffe.Extension):
    """Replaces what Griffe has read from the source by what importing Lucid gives."""

    def on_package(self, *, pkg, **_):
        """Fill the package with its public modules and their members."""
        pkg.members.clear()
        pkg.imports.clear()
        for module_name, members in modules().items():
            module = functools.reduce(_submodule, module_name.split(".")[1:], pkg)
            for name, member in members.items():
                _describe(module, name, member)


class _NamedInWarnings:
    """Griffe starts a warning about a docstring with a file, which would not tell whose it is."""

    relative_filepath = property(lambda self: self.path)


class _Function(_NamedInWarnings, griffe.Function):
    pass


class _Class(_NamedInWarnings, griffe.Class):
    pass


def _submodule(parent, name):
    if name not in parent.members:
        parent.set_member(name, griffe.Module(name, filepath=parent.filepath))
    return parent.members[name]


def _describe(parent, name, member):
    """Add an entry to a module or class. A second name gets a summary and a link to the first."""
    is_static = isinstance(member, staticmethod)
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    home = home_of(member)
    is_second_name = home not in (None, f"{parent.path}.{name}")
    text = inspect.cleandoc(member.__doc__ or "")
    if isinstance(member, property | functools.cached_property):
        getter = getattr(member, "fget", None) or member.func
        returns = inspect.isfunction(getter) and linked(signature_of(getter).return_annotation)
        entry = griffe.Attribute(name, annotation=returns or None)
    elif inspect.isclass(member) and home:
        bases = [base for base in member.__mro__[1:] if home_of(base) not in (None, home)][:1]
        bases = member.__bases__ if issubclass(member, Exception) else bases
        entry = _Class(name, bases=[*map(link_to, bases)])
    elif inspect.isroutine(member) and not inspect.ismethoddescriptor(member):
        entry = _function(name, member, has_self=parent.is_class and not is_static)
    else:
        entry, text = _constant(name, member), ""
    parent.set_member(name, entry)
    if entry.is_class and (constructor := _constructor(member)):
        entry.set_member("__init__", _function("__init__", constructor, has_self=True))
    if entry.is_class and not is_second_name:
        for each in members_of_class(member).items():
            _describe(entry, *each)
    if is_second_name:
        verb = "See" if parent.is_class else "The same as"
        text = text.partition("\n\n")[0] + f" {verb} [`{home}`][{home}]."
    if text:
        entry.docstring = griffe.Docstring(_with_links(text.strip(), entry), parent=entry)


def _constructor(cls):
    return next(filter(inspect.isfunction, (cls.__init__, cls.__new__)), None)


def _function(name, function, has_self):
    signature = signature_of(function)
    parameters = [
        griffe.Parameter(
            each.name,
            annotation=linked(each.annotation),
            kind=_KINDS[each.kind],
            default=_default(each),
        )
        for each in signature.parameters.values()
    ]
    if has_self and parameters and parameters[0].kind is not griffe.ParameterKind.var_positional:
        del parameters[0]
    returns = linked(signature.return_annotation)
    return _Function(name, parameters=griffe.Parameters(*parameters), returns=returns)


def _default(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "()" if parameter.kind is parameter.VAR_POSITIONAL else "{}"
    return None if parameter.default is parameter.empty else _shown(parameter.default) or "..."


def _constant(name, value):
    if inspect.isclass(value):
        return griffe.Attribute(name, value=link_to(value))
    if inspect.isdatadescriptor(value):  # a slot or a field
        return griffe.Attribute(name)
    if home_of(value):
        return griffe.Attribute(name, annotation=link_to(type(value)))
    return griffe.Attribute(name, value=_shown(value))


def _shown(value):
    """Return a value as source code, or None if it has no such form."""
    return home_of(value) or (None if "<" in repr(value) else repr(value))


def _with_links(text, entry):
    """Return a docstring in which the public names in backticks are links."""
    module = entry.module.path
    taken = {entry.name, *vars(builtins), *(each.name for each in getattr(entry, "parameters", ()))}

    def link(match):
        name = match[1]
        for path in () if name in taken else (name, f"{module}.{name}", f"lucid.{name}"):
            home, _, last = path.rpartition(".")
            if last in modules().get(home, ()):
                return f"[`{name}`][{path}]"
        return match[0]

    if entry.name.endswith("_"):
        taken.discard(entry.name[:-1])  # for `abs_`, "like `abs`" does not mean the builtin
    text = re.sub(r"(?<![\[`])`([A-Za-z][\w.]+)`", link, text)
    return re.sub(r"^Example:$", "Examples:", text, flags=re.M)  # only this one may hold doctests
