"""Automatic differentiation beyond `Tensor.backward`."""

from lucid.autograd import function, functional
from lucid.autograd._function import Function, FunctionCtx, once_differentiable
from lucid.autograd._gradcheck import gradcheck, gradgradcheck
from lucid.autograd._gradients import backward, grad
from lucid.autograd._modes import enable_grad, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "FunctionCtx",
    "backward",
    "enable_grad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "no_grad",
    "once_differentiable",
    "set_grad_enabled",
]
