"""Lucid's public names, with their parameters and the paths by which they pickle."""

import ast
import builtins
import importlib
import inspect
import pickle
import pkgutil

import lucid

# Special names that Python adds or uses for its own books.
_BOOKKEEPING = """
    __abstractmethods__ __annotations__ __dataclass_fields__ __dataclass_params__ __dict__ __doc__
    __firstlineno__ __module__ __orig_bases__ __parameters__ __slots__ __static_attributes__
    __weakref__ __reduce__ __setstate__ __getstate__ __setattr__ __delattr__ __getattr__ __new__
    __getnewargs__ __init_subclass__ __dir__
"""


def is_public(module_name):
    return not any(part.startswith("_") and part != "_C" for part in module_name.split("."))


def is_lucids(member):
    return str(getattr(member, "__module__", "")).partition(".")[0] == "lucid"


def modules():
    found = [each.name for each in pkgutil.walk_packages(lucid.__path__, "lucid.")]
    return [lucid, *[importlib.import_module(name) for name in found if is_public(name)]]


def names_in(module):
    """Return `__all__`, and what it leaves out only because that would hide a builtin."""
    names = {name for name in vars(module) if not name.startswith("_")}
    return sorted({*getattr(module, "__all__", names), *(names & vars(builtins).keys())})


def public_objects():
    """Return everything public by its path. A class's members come once, with that class."""
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules() for name in names_in(m)}
    classes = {}
    for path, member in found.items():
        if inspect.isclass(member) and is_lucids(member):
            classes.setdefault(member, path)
    for cls, path in classes.items():
        inherited = {each for base in cls.__mro__[1:] if base in classes for each in base.__mro__}
        own = [base for base in cls.__mro__ if base not in inherited and is_lucids(base)]
        for name in sorted({name for base in own for name in vars(base)}):
            is_special = name.startswith("__") and name not in _BOOKKEEPING.split()
            if is_special or not name.startswith("_"):
                found[f"{path}.{name}"] = getattr(cls, name)
    return dict(sorted(found.items()))


def signatures():
    """Yield a line for each public name, and one for each nearest public base of a class."""
    found = public_objects()
    paths = {each: path for path, each in reversed(found.items()) if inspect.isclass(each)}
    for path, member in found.items():
        if isinstance(member, property):
            yield f"{path} {'settable' if member.fset else 'property'}"
        elif path.endswith(".__init__"):  # the class has its signature
            continue
        elif callable(member) and is_lucids(member):
            yield f"{path} {parameters_of(member)}".strip()
        else:
            yield path
        if inspect.isclass(member) and is_lucids(member) and paths[member] == path:
            bases = [x for x in member.__mro__[1:-1] if x in paths or x.__module__ == "builtins"]
            for base in bases:
                if not any(base in other.__mro__[1:] for other in bases):
                    yield f"{path} is {paths.get(base, f'builtins.{base.__name__}')}"


def parameters_of(member):
    """Return a signature without annotations. A default that is no literal reads `...`."""
    try:
        parameters = inspect.signature(member).parameters.values()
    except ValueError:
        return ""
    bare = [each.replace(annotation=each.empty, default=_literal(each)) for each in parameters]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def _literal(parameter):
    try:
        return ast.literal_eval(repr(parameter.default))
    except (SyntaxError, ValueError):
        return parameter.empty if parameter.default is parameter.empty else ...


def functions_and_classes():
    """Return Lucid's public functions and classes, each once, by its plainest path."""

    def plainness(item):
        path, member = item
        return not path.endswith(f".{member.__name__}"), path.startswith("lucid.Tensor."), len(path)

    found = [
        (path, member)
        for path, member in public_objects().items()
        if (inspect.isfunction(member) or inspect.isclass(member)) and is_lucids(member)
    ]
    paths = {member: path for path, member in sorted(found, key=plainness, reverse=True)}
    return {path: member for path, member in found if paths[member] == path}


def pickled_as():
    """Yield `path module qualname` for each function or class that pickles by a private path."""
    for path, member in functions_and_classes().items():
        try:
            pickle.dumps(member)
        except (pickle.PicklingError, AttributeError):
            continue
        if not is_public(member.__module__):
            yield f"{path} {member.__module__} {member.__qualname__}"


def has_own_name(path):
    """Tell a module's member, or a class's own, from a method inherited from a private base."""
    owner, _, name = path.rpartition(".")
    return name in vars(pkgutil.resolve_name(owner))
