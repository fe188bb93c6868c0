"""Making, converting and evaluating tensors."""
