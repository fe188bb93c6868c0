"""Layers and losses, with PyTorch's names, arguments, initialisation and `state_dict` layouts."""

from lucid.nn import _layer, functional, init, utils
from lucid.nn._activations import (
    ELU,
    GELU,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from lucid.nn._attention import MultiheadAttention
from lucid.nn._cells import GRUCell, LSTMCell, RNNCell
from lucid.nn._containers import ModuleDict, ModuleList, Sequential
from lucid.nn._convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from lucid.nn._dropout import Dropout, Dropout2d
from lucid.nn._embedding import Embedding
from lucid.nn._kv_cache import KVCache
from lucid.nn._linear import Flatten, Identity, Linear, Unflatten
from lucid.nn._losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from lucid.nn._module import Module
from lucid.nn._normalisation import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm, RMSNorm
from lucid.nn._parameter import Buffer, Parameter
from lucid.nn._parameter_containers import ParameterDict, ParameterList
from lucid.nn._pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from lucid.nn._quantized import QuantizedEmbedding, QuantizedLinear
from lucid.nn._quantizing import quantize
from lucid.nn._recurrent import GRU, LSTM, RNN
from lucid.nn._resizing import Upsample
from lucid.nn._transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv1d",
    "Conv2d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2d",
    "Embedding",
    "Flatten",
    "GRUCell",
    "GroupNorm",
    "HuberLoss",
    "Identity",
    "KLDivLoss",
    "KVCache",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "NLLLoss",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "QuantizedEmbedding",
    "QuantizedLinear",
    "RMSNorm",
    "RNNCell",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Tanh",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Unflatten",
    "Upsample",
    "functional",
    "init",
    "quantize",
    "utils",
]

_layer.adopt_hidden_methods(
    [each for each in map(globals().get, __all__) if isinstance(each, type)]
)
