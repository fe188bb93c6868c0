"""Python runs this as it starts, in the children of a process that has installed `lucid.torch`."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

_FOLDER = os.path.dirname(__file__)


def _run_the_hidden_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != _FOLDER])
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(module_from_spec(spec))


def _install() -> None:
    if find_spec("lucid") is None:  # the parent found it in its working directory
        sys.path.append(os.path.abspath(os.path.join(_FOLDER, "..", "..", "..")))
    import lucid.torch  # noqa: PLC0415

    lucid.torch.install()


_run_the_hidden_sitecustomize()
if os.environ.get("LUCID_TORCH_PREFIX") == sys.prefix:  # another environment keeps its own torch
    _install()
