"""The computations behind the layers, as functions of tensors."""

from lucid._ops.pointwise.exponential import sigmoid
from lucid._ops.pointwise.trigonometry import tanh
from lucid._ops.reductions.softmax import log_softmax, softmax
from lucid.nn.functional._activations import (
    elu,
    gelu,
    leaky_relu,
    logsigmoid,
    mish,
    relu,
    relu6,
    silu,
    softplus,
)
from lucid.nn.functional._attention import scaled_dot_product_attention
from lucid.nn.functional._classification import cross_entropy, nll_loss
from lucid.nn.functional._convolution import conv1d, conv2d
from lucid.nn.functional._dropout import dropout, dropout2d
from lucid.nn.functional._embedding import embedding, one_hot
from lucid.nn.functional._linear import linear
from lucid.nn.functional._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from lucid.nn.functional._normalisation import (
    batch_norm,
    cosine_similarity,
    group_norm,
    layer_norm,
    normalize,
    rms_norm,
)
from lucid.nn.functional._padding import pad
from lucid.nn.functional._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from lucid.nn.functional._resizing import interpolate
from lucid.nn.functional._rotary import rope
from lucid.nn.functional._transposed import conv_transpose1d, conv_transpose2d

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "huber_loss",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool2d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "relu6",
    "rms_norm",
    "rope",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]
