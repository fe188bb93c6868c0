"""Which ops autocast casts the inputs of, by the names that their errors give them.

An op follows PyTorch's rule for it or, where PyTorch composes it of other ops, what comes of their
rules. `"metal"` follows PyTorch's `"mps"`. Any other op runs in the dtypes that it gets.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any


class Cast(Enum):
    """What the floating inputs of an op are cast to. float64 is always left alone."""

    LOWER = auto()  # the lower precision that autocast was given
    LOWER_FIRST = auto()  # the same, for the first argument only
    FLOAT32 = auto()
    WIDEST = auto()  # float32, unless they all have one dtype


Chooser = Callable[..., Cast | None]  # takes the arguments of the op
Rule = Cast | Chooser

_LOWER = """
    matmul mm bmm addmm baddbmm multi_dot linear conv1d conv2d conv_transpose1d conv_transpose2d
    conv3d prelu scaled_dot_product_attention MultiheadAttention
"""
_LOSSES = """
    cross_entropy nll_loss binary_cross_entropy binary_cross_entropy_with_logits kl_div l1_loss
    mse_loss smooth_l1_loss huber_loss cosine_embedding_loss hinge_embedding_loss
    margin_ranking_loss poisson_nll_loss soft_margin_loss triplet_margin_loss
"""
# PyTorch lists only some of these, for the CPU. Without a cast, all would refuse half precision.
_FACTORISATIONS = """
    cholesky cholesky_solve det eig eigh eigvals eigvalsh inv inverse logdet lstsq matrix_rank
    pinv pinverse qr slogdet solve solve_triangular svd svdvals
"""
_FLOAT32 = f"{_LOSSES} {_FACTORISATIONS} cdist prod polar quantile nanquantile"
_TRANSFORMS = "fft fft2 fftn ifft ifft2 ifftn rfft rfft2 rfftn irfft irfft2 irfftn hfft ihfft"


def _for_pad(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> Cast | None:
    return Cast.FLOAT32 if mode in ("reflect", "replicate") else None


def _for_matrix_power(input: Any = None, n: int = 1, A: Any = None) -> Cast | None:
    return Cast.FLOAT32 if n < 0 else Cast.LOWER if n > 1 else None


def _for_einsum(*args: Any) -> Cast:
    """It is a matrix product if it sums over a label that two operands have."""
    if isinstance(args[0], str):
        given, _, kept = args[0].replace(".", "").replace(" ", "").partition("->")
        terms: Sequence[Any] = given.split(",")
    else:
        terms, kept = args[1::2], args[-1] if len(args) % 2 else ""
    summed = [x for term in terms for x in set(term) if x is not ... and x not in list(kept)]
    return Cast.LOWER if len(set(summed)) < len(summed) else Cast.WIDEST


def _for_tensordot(a: Any, b: Any, dims: Any = 2) -> Cast:
    """It is a matrix product unless it gives one number."""
    count = dims if isinstance(dims, int) else len(dims[0])
    return Cast.WIDEST if a.ndim == b.ndim == count else Cast.LOWER


def _for_inner(input: Any, other: Any) -> Cast | None:
    return _for_tensordot(input, other, 1) if input.ndim and other.ndim else None


def _rules(lower: str, float32: str, widest: str, **by_arguments: Chooser) -> dict[str, Rule]:
    return {
        **dict.fromkeys(f"{_LOWER} {lower}".split(), Cast.LOWER),
        **dict.fromkeys(f"{_FLOAT32} {float32}".split(), Cast.FLOAT32),
        **dict.fromkeys(f"index_copy {widest}".split(), Cast.WIDEST),
        "quantized_matmul": Cast.LOWER_FIRST,
        "matrix_power": _for_matrix_power,
        **by_arguments,
    }


RULES = {
    "cpu": _rules(
        lower="vecdot conv_transpose3d",
        float32=f"""
            {_TRANSFORMS} trace ctc_loss grid_sample adaptive_avg_pool3d adaptive_max_pool3d
            avg_pool3d lp_pool3d max_pool3d max_unpool1d max_unpool2d max_unpool3d
        """,
        widest="",
        einsum=_for_einsum,
        inner=_for_inner,
        pad=_for_pad,
        tensordot=_for_tensordot,
    ),
    "metal": _rules(
        lower="addmv mv einsum",
        float32="""
            acos asin cosh erfinv exp expm1 log log10 log1p log2 pow reciprocal rsqrt sinh square
            tan softplus softmax log_softmax logsumexp sum cumsum cumprod vecdot
            batch_norm group_norm layer_norm cosine_similarity dist norm vector_norm matrix_norm
            softmin gumbel_softmax instance_norm local_response_norm lp_pool1d lp_pool2d
            multilabel_soft_margin_loss conv_transpose3d
        """,
        widest="""
            addcdiv addcmul atan2 bilinear cross dot grid_sample index_put inner scatter_add
            tensordot
        """,
    ),
}


def rule_for(
    device_type: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Cast | None:
    """Return how a call casts its tensors on a type of device."""
    rule = RULES[device_type].get(name)
    if not callable(rule):
        return rule
    try:
        return rule(*args, **{key: each for key, each in kwargs.items() if key != "out"})
    except (TypeError, AttributeError, IndexError):  # the op will say what is wrong
        return None
