"""What PyTorch programs ask before they choose a device."""

from lucid.backends import mps

__all__ = ["mps"]
