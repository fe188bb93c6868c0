"""Flags that PyTorch programs set. As in PyTorch without CUDA, nothing reads them."""

__all__ = ["benchmark", "deterministic"]

benchmark = False
deterministic = False
