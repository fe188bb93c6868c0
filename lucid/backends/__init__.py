"""What PyTorch programs ask and set as they choose a device."""

from lucid.backends import cudnn, mps

__all__ = ["cudnn", "mps"]
