"""The private module paths in pickles that Lucid 0.1.0 wrote.

Each leads to public names, so private files can move without a change here. A module that still
exists answers for itself, and must keep importing the names that it had.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each public module, the private ones in which 0.1.0 defined its members.
_SOURCES = {
    "lucid": """
        _core.args _core.context _core.devices _core.dtypes _core.errors _core.generator
        _core.promotion _core.type_info _explain _files.tensors _ops.arithmetic _ops.assignment
        _ops.autograd _ops.axes _ops.clamping _ops.comparison _ops.complex_numbers _ops.contraction
        _ops.conversion _ops.counting _ops.creation _ops.cumulative _ops.distances _ops.division
        _ops.exponential _ops.extrema _ops.gather _ops.geometric _ops.importing _ops.interchange
        _ops.join _ops.legacy _ops.logic _ops.matrices _ops.matrix_methods _ops.moments
        _ops.normalisation _ops.pending _ops.powers _ops.printing _ops.products _ops.quantiles
        _ops.random _ops.reduction _ops.reordering _ops.repetition _ops.rounding _ops.scattering
        _ops.searching _ops.shape _ops.shape_in_place _ops.signs _ops.sorting _ops.special
        _ops.split _ops.trigonometry _tensor _transforms.compile _transforms.export _transforms.vmap
    """,
    "lucid.fft": "_ops.fourier _ops.fourier.frequencies _ops.fourier.transforms",
    "lucid.linalg": """
        _ops.linalg _ops.linalg.determinants _ops.linalg.eigen _ops.linalg.least_squares
        _ops.linalg.norms _ops.linalg.orthogonal _ops.linalg.products _ops.linalg.systems
    """,
}
# The same for the packages that held their own private modules.
_INNER_SOURCES = {
    "lucid.array_api": """
        _creation _data_types _elementwise _indexing _inspection _linear_algebra _manipulation
        _searching _sets _sorting _statistics _utility
    """,
    "lucid.autograd": "_function _gradcheck _gradients _modes",
    "lucid.labeled": """
        _arithmetic _block _comparison _creation _differences _dimensions _filtering _io _joining
        _labels _map _reduction _slicing _solving _sorting _stored
    """,
    "lucid.nn": """
        _activations _attention _cells _containers _convolution _dropout _embedding _hooks _layer
        _linear _losses _module _normalisation _parameter _pooling _recurrent _resizing _state
        _transformer
    """,
    "lucid.nn.functional": """
        _activations _attention _classification _convolution _dropout _embedding _linear _losses
        _normalisation _padding _pooling _resizing _transposed
    """,
    "lucid.nn.utils": "_clipping",
    "lucid.optim": "_adam _kernel_optimizer _optimizer _rmsprop _sgd",
    "lucid.utils.data": "_collate _datasets _distributed_sampler _epoch _loader _samplers _splits",
}
_HOME_OF = {f"lucid.{old}": home for home, olds in _SOURCES.items() for old in olds.split()} | {
    f"{home}.{old}": home for home, olds in _INNER_SOURCES.items() for old in olds.split()
}
_METHOD_OF = {
    "dlpack_capsule": "__dlpack__",
    "dlpack_device": "__dlpack_device__",
    "numpy_function": "__array_function__",
}


def install() -> None:
    """Let the old paths be imported. Python asks this finder last, so a real module wins."""
    sys.meta_path.append(_Finder())


class _Finder:
    """Makes a stand-in for an old module that no longer exists."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _HOME_OF:
            return None
        # Deriving from `importlib.abc.Loader` would cost its slow import.
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_look_up, module.__name__)


def _look_up(old: str, name: str) -> object:
    lucid, home = sys.modules["lucid"], sys.modules[_HOME_OF[old]]
    if not name.startswith("_") or name in home.__all__:
        # The last two have `inference_mode` and `LinAlgError`, unlike their neighbours' homes.
        for owner in (home, lucid._pickling, lucid.Tensor, lucid, lucid.linalg):
            found = getattr(owner, _METHOD_OF.get(name, name), None)
            if callable(found):
                return found
    raise AttributeError(f"module {old!r} has no attribute {name!r}")
