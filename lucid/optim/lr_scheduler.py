"""Schedules that change an optimiser's learning rates. They work inside a compiled step too."""

from lucid.optim._combined_schedules import ChainedScheduler, SequentialLR
from lucid.optim._cycles import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from lucid.optim._decays import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from lucid.optim._plateau import ReduceLROnPlateau
from lucid.optim._schedule import LRScheduler

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
