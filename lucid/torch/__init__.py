"""PyTorch's names for Lucid, so that unmodified PyTorch programs run on MLX.

Start a program with `python -m lucid run script.py`, or call `install()` before it imports `torch`.
This module is then what `import torch` gives.
"""


def install() -> None:
    """Make `import torch` give Lucid, in this process and in the Python processes that it starts.

    From here on PyTorch's meaning wins wherever the two differ, also for tensors that were made
    through `lucid`: `Tensor.gather` exists, splits are tuples, and Metal's type is `"mps"`. That
    cannot be undone. A second call does nothing.

    Raises:
        LucidError: If the real PyTorch has been imported already.

    Example:
        ```python
        import lucid

        lucid.torch.install()

        import torch

        assert isinstance(torch.ones(2), lucid.Tensor)
        ```
    """
    # Not at the top: once installed, this module's `int`, `sum` and `bool` are PyTorch's.
    from lucid.torch._installing import install_once  # noqa: PLC0415

    install_once()
