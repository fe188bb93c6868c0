"""PyTorch's names for Lucid, so that unmodified PyTorch programs run on MLX."""
