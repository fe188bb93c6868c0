"""What is needed to write an operation with a derivative of your own."""

from lucid.autograd._function import Function, FunctionCtx, once_differentiable

__all__ = ["Function", "FunctionCtx", "once_differentiable"]
