"""Helpers for training loops."""

from lucid.nn.utils import rnn
from lucid.nn.utils._clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]
