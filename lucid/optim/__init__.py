"""Optimisers and learning-rate schedules, with PyTorch's arguments and `state_dict` layouts."""

from lucid.optim import lr_scheduler
from lucid.optim._adagrad import Adadelta, Adagrad
from lucid.optim._adam import Adam, AdamW
from lucid.optim._adam_variants import Adamax, NAdam, RAdam
from lucid.optim._lbfgs import LBFGS
from lucid.optim._optimizer import Optimizer
from lucid.optim._rmsprop import RMSprop
from lucid.optim._sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
]
