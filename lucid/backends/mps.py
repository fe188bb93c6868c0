"""Metal, under PyTorch's name for it."""

from lucid._core.base.streams import metal_is_usable

__all__ = ["is_available"]


def is_available() -> bool:
    """Tell whether `"metal"`, which is also called `"mps"`, can be used."""
    return metal_is_usable()
