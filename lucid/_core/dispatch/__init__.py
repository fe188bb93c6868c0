"""The way from tensors to MLX and back: ops, routes, plans, views and writes."""
