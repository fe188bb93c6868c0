"""Just enough for the lines with which PyTorch programs choose a device and set their seeds."""

from lucid._core.api.arguments import as_int

__all__ = ["is_available", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    """Return False: Lucid's GPU is `"metal"`."""
    return False


def manual_seed(seed: int) -> None:
    """Change nothing, as in PyTorch without CUDA. `lucid.manual_seed` seeds both devices."""
    as_int(seed, "seed")


manual_seed_all = manual_seed
