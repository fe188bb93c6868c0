"""Imports point one way, and only the dispatcher knows about tracing."""

import ast
import re

import pytest

import lucid._core
from tests.support.processes import ROOT

# Lowest first. Each may import from itself and from earlier rows, and so not from its own row.
LAYERS = [
    "_core.base",
    "_core.kernels",
    "_core.lazy",
    "_core.tensor",
    "_core.dispatch",
    "_core.autograd _core.api _core.deferred",
    "_core",
    "_ops.basics",
    "_ops.shapes _ops.custom",
    "_ops.pointwise _ops.fourier _ops.printing _ops.random",
    "_ops.selection _ops.random_spans",
    "_ops.reductions",
    "_ops.linalg _ops.signal",
    "_tensor _files",
    "_transforms",
    "_C array_api autograd backends cuda distributed fft func labeled linalg nn optim testing",
    "amp distributions special utils",
    "_old_paths _pickling _public_names",
    "__init__ _ops",
    "torch",
    "__main__",
]
RANKS = {room: rank for rank, row in enumerate(LAYERS) for room in row.split()}
OPEN_ROOMS = ("_core", "_core.base", "_core.kernels", "_core.api")
# These extend the core. Everything else keeps to the open rooms and to `lucid._core.__all__`.
INSIDERS = ("_core", "_ops/basics", "_tensor", "_transforms", "autograd", "func.py", "torch")
TENSOR_FIELDS = {"_edge", "_grad", "_heir", "_leaf", "_spec", "_storage", "_view"}

PACKAGE = ROOT / "lucid"
SOURCES = {str(path.relative_to(PACKAGE)): path.read_text() for path in PACKAGE.rglob("*.py")}


def room_of(dotted):
    """Return the layer of a module, or of a name in one, given without `lucid.`."""
    first_two = ".".join(dotted.split(".")[:2])
    return first_two if first_two in RANKS else dotted.split(".")[0] or "__init__"


def imports_in(source):
    """Yield what a module imports from Lucid when it runs."""
    nodes = list(ast.parse(source).body)
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{each.name}" for each in node.names]
        elif isinstance(node, ast.Import):
            names = [each.name for each in node.names]
        else:
            for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
            nodes += node.orelse if for_types else ast.iter_child_nodes(node)
            continue
        yield from (name[len("lucid.") :] for name in names if name.split(".")[0] == "lucid")


def faults_in(file, source):
    own = room_of(file.removesuffix(".py").replace("/", "."))
    is_insider = file.startswith(INSIDERS)
    for name in imports_in(source):
        room = room_of(name)
        if room != own and RANKS[room] >= RANKS[own]:
            yield f"imports {name}, which is not below it"
        if (
            room.startswith("_core")
            and room not in OPEN_ROOMS
            and not is_insider
            and own != "__init__"
        ):
            yield f"imports {name}, and not by way of lucid._core"
        if room == "_core" and name.split(".")[1] not in lucid._core.__all__:
            yield f"imports {name}, which is not listed"
    if not file.startswith(("_core", "_tensor", "_transforms", "torch")):
        used = {
            node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)
        }
        yield from (f"uses {field}" for field in used & TENSOR_FIELDS)
    knows_tracing = file.startswith(("_core/dispatch", "_core/tensor", "_transforms"))
    if (
        re.search(r"context\.trace\b", source)
        and not knows_tracing
        and file != "_core/base/errors.py"
    ):
        yield "asks whether it is traced"


def test_every_module_keeps_to_its_layer():
    found = [f"{file} {fault}" for file, text in SOURCES.items() for fault in faults_in(file, text)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("_core/base/limits.py", "from lucid._core.lazy.values import Value"),
        ("_ops/shapes/join.py", "def f():\n    import lucid.nn"),
        ("optim/_sgd.py", "from lucid import nn"),
        ("nn/_linear.py", "from lucid._core.dispatch.running import perform"),
        ("nn/_linear.py", "from lucid._core import dispatch"),
        ("_ops/random.py", "x._storage"),
        ("_ops/random.py", "context.trace is None"),
    ],
)
def test_a_breach_is_found(file, source):
    assert list(faults_in(file, source))


def test_the_interface_lists_only_what_is_used():
    used = {name for file, text in SOURCES.items() for name in imports_in(text)}
    assert [name for name in lucid._core.__all__ if f"_core.{name}" not in used] == []
