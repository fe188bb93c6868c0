"""Just enough for the line with which PyTorch programs choose a device."""

__all__ = ["is_available"]


def is_available() -> bool:
    """Return False: Lucid's GPU is `"metal"`."""
    return False
