"""Finding Lucid's public modules and names, by importing it.

Reading the source would not do: most methods of `Tensor` are assignments, `lucid.__all__` is
computed, and nearly everything is defined in a private module.
"""

import functools
import importlib
import inspect
from pathlib import Path

import lucid

# The rest of `lucid.torch` is Lucid again under PyTorch's names, so its submodules are left out.
NAMING_LAYER = "lucid.torch"


@functools.cache
def modules():
    """Return the members of each public module, by the module's name and then their own."""
    root = Path(lucid.__file__).parent
    paths = [path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py")]
    names = sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)
    public = [name for name in names if "._" not in name and f"{NAMING_LAYER}." not in name]
    found = {name: _members_of(name) for name in public}
    return {name: members for name, members in found.items() if _adds_to_package(name, found)}


def _adds_to_package(module_name, found):
    """A module needs no page if its package offers all that it does, under the same names."""
    package = found.get(module_name.rpartition(".")[0], {})
    return any(package.get(name) is not member for name, member in found[module_name].items())


def _members_of(module_name):
    module = importlib.import_module(module_name)
    if module_name == NAMING_LAYER:
        names = [name for name in vars(module) if name == "install"]
    else:
        names = dir(module) if module is lucid else getattr(module, "__all__", ())
    members = {name: getattr(module, name) for name in sorted(names, key=str.casefold)}
    return {
        name: member
        for name, member in members.items()
        if not inspect.ismodule(member) and (module is not lucid or not name.startswith("_"))
    }


@functools.cache
def _homes():
    def preference(entry):
        module_name, name, member = entry
        return (
            module_name.startswith("lucid.array_api"),
            module_name != getattr(member, "__module__", None),
            name != getattr(member, "__name__", str(member).rpartition(".")[2]),
        )

    entries = [(home, *each) for home, members in modules().items() for each in members.items()]
    homes = {}
    for module_name, name, member in sorted(entries, key=preference):
        if _is_lucids(member):
            homes.setdefault(id(member), f"{module_name}.{name}")
    homes[id(lucid.Tensor.__base__)] = "lucid.Tensor"  # what `Tensor` means in the lower layers
    return homes


def _is_lucids(member):
    return (getattr(member, "__module__", None) or "").startswith("lucid")


def home_of(member):
    """Return the one public path that an object is described under, or None if it has none."""
    return _homes().get(id(member))


def members_of_class(cls):
    """Return what a class defines, or inherits from a base that has no entry of its own."""
    described = [base for base in cls.__mro__[1:] if home_of(base) not in (None, home_of(cls))]
    members = {}
    for owner in reversed(cls.__mro__):
        if _is_lucids(owner) and not any(issubclass(base, owner) for base in described):
            members |= vars(owner)

    def is_listed(name, member):
        if name in ("__call__", "__getitem__", "__setitem__"):
            return bool(member.__doc__)
        if name.startswith("_") or (cls is lucid.Tensor and name == "gather"):  # that only raises
            return False
        overrides = any(hasattr(base, name) for base in described)
        return not overrides or name == "forward" or bool(_is_code(member) and member.__doc__)

    return {name: members[name] for name in sorted(members) if is_listed(name, members[name])}


def _is_code(member):
    return inspect.isroutine(member) or isinstance(member, property)
