"""Every size at which an op changes its method, lowered so that small cases cross it."""

import functools
import sys

LOWERED = {
    "lucid._core.dispatch.casting": {"_SMALL_WEIGHT_BYTES": 0},
    "lucid._core.dispatch.constants": {"_SMALL_BYTES": 0},
    "lucid._core.dispatch.running": {"SMALL_BYTES": 0, "TRIMMED_BYTES": 0},
    "lucid._core.dispatch.writes": {"LOOP_BASE_BYTES": 0, "LOOP_WRITES": 0},
    "lucid._core.kernels.argsort_keys": {"MANY": 2},
    "lucid._core.kernels.attention": {"_LARGE_CACHE": 0, "_CACHE_BLOCK": 1, "_COMPOSED_KEYS": 0},
    "lucid._core.kernels.factorisations": {"_LONG_SIDE": 0},
    "lucid._core.kernels.matmul": {"LONG": 1, "_EXACT_TERMS": 2, "_SHARING": 0},
    "lucid._core.kernels.pieces": {"_PIECE": 1, "_GPU_PIECE": 1, "_MAX_PIECES": 2, "_LEAST_RUN": 1},
    "lucid._core.kernels.scattering": {"_FEWEST": 1},
    "lucid._core.kernels.strided": {"_LARGE_BYTES": 0, "_SMALL_SHARE": 1},
    "lucid._core.kernels.summation": {"SHORT": 1, "BLOCK": 2},
    "lucid._core.kernels.take": {
        "BULK": 1, "_NARROW": 0, "_NARROW_IN_BATCH": 0, "_SHARED_SOURCE_BYTES": 0,
    },
    "lucid._ops.fourier.planning": {"_METAL_MAX_LENGTH": 0},
    "lucid._ops.linalg.distances": {"_DIFFERENCES_AT_ONCE": 32},
    "lucid._ops.pointwise.comparison": {"_SMALL_POOL": 0},
    "lucid._ops.reductions.counting": {"_WORTH_TALLYING": 1},
    "lucid._ops.reductions.sorting": {"_WORTH_PARTITIONING": 1, "_LONG_LANE": 2},
    "lucid._ops.selection.indexing": {"_METAL_MAX_INDICES": 0},
    "lucid._ops.selection.scatter_rules": {"_ELEMENTS_PER_UPDATE": 0},
    "lucid._ops.selection.sparse_picks": {"_LARGE_VIEW": 0, "_SMALL_SHARE": 1},
    "lucid.nn.functional._attention": {"_SMALL_CACHE": 0, "_SMALL_GPU_CACHE": 0},
    "lucid.nn.functional._classification": {"_MANY_CLASSES": 1},
    "lucid.nn.functional._convolution_kernels": {
        "_TILE_BYTES": 0, "_GPU_TILE_BYTES": 0, "_MAX_TILES": 3, "_FEW_TAPS": 2,
    },
    "lucid.nn.functional._normalisation": {"_FUSED_LENGTH": 0, "_FUSED_ROWS": 0},
    "lucid.nn.functional._windows": {"_LISTED_POSITIONS": 0},
}  # fmt: skip


def lower(monkeypatch):
    """Lower them all. Plans that were made before must be dropped."""
    for module, name, value in _places():
        monkeypatch.setattr(module, name, value)


@functools.cache
def _places():
    """Find each threshold where it is defined, and wherever it is imported by name."""
    modules = [module for name, module in sys.modules.items() if name.startswith("lucid.")]
    return [
        (module, name, value)
        for owner, values in LOWERED.items()
        for name, value in values.items()
        for original in [getattr(sys.modules[owner], name)]
        for module in modules
        if vars(module).get(name) is original
    ]
