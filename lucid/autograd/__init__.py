"""Automatic differentiation beyond `Tensor.backward`."""

from lucid.autograd._gradients import backward, grad

__all__ = ["backward", "grad"]
