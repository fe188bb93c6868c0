"""Swapping the layers of a model for quantised ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from lucid._core import pieces
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType, warn
from lucid._core.kernels.quantization import Scheme
from lucid._ops.basics.evaluation import eval
from lucid._ops.linalg import quantized
from lucid._ops.shapes.join import cat
from lucid._tensor import Tensor
from lucid.nn._cells import Recurrent
from lucid.nn._convolution import _ConvNd
from lucid.nn._embedding import Embedding
from lucid.nn._linear import Linear
from lucid.nn._module import Module
from lucid.nn._quantized import PackedWeight, Quantized, QuantizedEmbedding, QuantizedLinear

Model = TypeVar("Model", bound=Module)
_Predicate = Callable[[str, Module], bool | Mapping[str, Any]]

# What a subclass may define and still be swapped. Python adds the last two.
_NOT_USED_IN_A_CALL = {
    "__init__",
    "reset_parameters",
    "extra_repr",
    "__repr__",
    "__dict__",
    "__weakref__",
}

packs_custom_layers = False  # the default of `custom_layers`


class _Job(NamedTuple):
    """One weight, and every place in the model that holds it: a layer's path, and a name there."""

    scheme: Scheme
    places: list[tuple[str, str]]


@op(planned=False)
def quantize(
    model: Model,
    bits: int | None = None,
    group_size: int | None = None,
    mode: str = "affine",
    predicate: Callable[[str, Module], bool | Mapping[str, Any]] | None = None,
    custom_layers: bool | None = None,
) -> Model:
    """Swap the `Linear` and `Embedding` layers of a model for quantised ones, and return it.

    Layers that share a weight go on sharing it. Weights from `lucid.open` are read a piece at a
    time. A layer is not swapped if it has methods of its own, such as `forward`, holds further
    tensors or modules, or is an embedding with `max_norm`. A failure changes nothing.

    Args:
        model: Changed in place.
        bits: Per element; by default 4. `lucid.quantize` lists the choices.
        group_size: How many elements share a scale; by default 64. It must divide each layer's
            input features.
        mode: How values are coded, as in `lucid.quantize`.
        predicate: `predicate(name, layer)` returns False to leave a layer, True to quantise it,
            or a dict of `bits`, `group_size` and `mode` for that layer alone.
        custom_layers: Also pack the matrices of innermost layers that have code of their own, such
            as GPT-2's `Conv1D` or a stack of experts, wherever `group_size` fits them. Such a layer
            stays, and its weight is unpacked each time it is read, which saves memory and costs
            time. `predicate` is asked about these too. By default this is on only after
            `lucid.torch.install()`.

    Returns:
        The model; or a new layer, if `model` is itself one that is swapped.

    Raises:
        InvalidArgument: If `group_size` does not divide a layer, or a weight is not finite.

    Example:
        >>> from lucid import nn
        >>> model = nn.Sequential(nn.Linear(64, 10), nn.ReLU(), nn.Linear(10, 2))
        >>> nn.quantize(model, predicate=lambda name, layer: layer.in_features % 64 == 0)[0]
        QuantizedLinear(in_features=64, out_features=10, bits=4, group_size=64)
    """
    if not isinstance(model, Module):
        raise InvalidType(f"expected a Module, got {describe(model)}; see lucid.quantize")
    default = quantized.scheme_for(bits, group_size, mode)
    custom_layers = packs_custom_layers if custom_layers is None else custom_layers
    # All are made before any is put in, as packing may fail.
    twins: dict[str, Quantized] = {}
    packed: dict[tuple[Module, str], PackedWeight] = {}
    for scheme, places in _jobs(model, default, predicate, custom_layers):
        weight = model.get_parameter(_dotted(*places[0]))
        parts = _packed(weight, scheme, _dotted(*places[0]))
        made: dict[Module, Quantized] = {}
        for path, name in places:
            layer: Any = model.get_submodule(path)
            if _is_plain(layer):
                twins[path] = made.setdefault(layer, _counterpart(layer, parts, scheme))
            else:
                packed[layer, name] = PackedWeight(parts, scheme, weight.dtype)
    if "" in twins:
        return cast(Model, twins[""])
    for path, twin in twins.items():
        model.set_submodule(path, twin)
    for (layer, name), stand_in in packed.items():
        delattr(layer, name)
        layer.add_module(f"{name}_packed", stand_in)
    return model


def _jobs(
    model: Module, default: Scheme, predicate: _Predicate | None, custom_layers: bool
) -> list[_Job]:
    """Decide on every layer, and raise for one that cannot be quantised."""
    users: defaultdict[int, dict[tuple[str, str], Scheme | None]] = defaultdict(dict)
    for path, layer in model.named_modules(remove_duplicate=False):
        is_plain = _is_plain(layer)
        matrices = ["weight"] if is_plain else _matrices_of(layer) if custom_layers else []
        scheme = _scheme_of(path, layer, default, predicate) if matrices else None
        for name, parameter in layer.named_parameters(recurse=False, remove_duplicate=False):
            is_chosen = scheme and name in matrices and (is_plain or _fits(parameter, scheme))
            users[id(parameter)][path, name] = scheme if is_chosen else None
    jobs = []
    for uses in users.values():
        places, schemes = list(uses), set(uses.values())
        if len(schemes) > 1:
            paths = " and ".join(repr(path) for path, _ in places)
            warn(
                f"quantize: {paths} share a weight but are not all to be quantised alike, so they "
                "are left as they are"
            )
        elif (scheme := schemes.pop()) is not None:
            name = _dotted(*places[0])
            quantized.check_packable(model.get_parameter(name), scheme, repr(name))
            jobs.append(_Job(scheme, places))
    return jobs


def _matrices_of(layer: Module) -> list[str]:
    """Name the matrices, or stacks of them, of an innermost layer with code of its own.

    Those of an outer layer are positions, tokens and the like, which are small and sensitive.
    """
    has_own_forward = not type(layer).forward.__module__.startswith("lucid.")
    is_innermost = not any(True for child in layer.children() for _ in child.parameters())
    is_other_kind = isinstance(layer, _ConvNd | Recurrent) or getattr(layer, "max_norm", None)
    if not (has_own_forward and is_innermost) or is_other_kind:
        return []
    return [name for name, x in layer.named_parameters(recurse=False) if x.ndim in (2, 3)]


def _fits(weight: Tensor, scheme: Scheme) -> bool:
    rows, columns = weight.shape[-2:]
    return rows >= scheme.group_size and not columns % scheme.group_size


def _is_plain(layer: Module) -> bool:
    """Tell whether a quantised layer can do all that this one does."""
    base = Linear if isinstance(layer, Linear) else Embedding
    if not isinstance(layer, base) or (base is Embedding and layer.max_norm is not None):
        return False
    subclasses = [kind for kind in type(layer).__mro__ if kind not in base.__mro__]
    added = {name for kind in subclasses for name, x in vars(kind).items() if hasattr(x, "__get__")}
    if added - _NOT_USED_IN_A_CALL or {"forward", "_call_impl"} & vars(layer).keys():
        return False
    return {*layer._parameters, *layer._buffers, *layer._modules} <= {"weight", "bias"}


def _scheme_of(
    path: str, layer: Module, default: Scheme, predicate: _Predicate | None
) -> Scheme | None:
    answer = True if predicate is None else predicate(path, layer)
    if not isinstance(answer, Mapping):
        return default if answer else None
    if unknown := answer.keys() - set(Scheme._fields):
        raise InvalidArgument(
            f"the predicate may set bits, group_size and mode; for {path!r} it gave {unknown}"
        )
    mode = answer.get("mode", default.mode)
    inherited = default._asdict() if mode == default.mode else {}
    settings = {**inherited, **answer}
    return quantized.scheme_for(settings.get("bits"), settings.get("group_size"), mode)


def _packed(weight: Tensor, scheme: Scheme, name: str) -> list[Tensor]:
    """Quantise a weight now, so that nothing keeps it in memory afterwards."""
    made = []
    for piece in [weight] if weight.is_meta else pieces(weight):
        try:
            made.append(quantized.quantize(piece, *scheme))
        except InvalidArgument as error:
            raise InvalidArgument(f"{name!r}: {error.args[0]}") from None
        eval(made[-1])
    parts = [cat(each) for each in zip(*made, strict=True)]
    eval(parts)
    return parts


def _counterpart(layer: Linear | Embedding, parts: list[Tensor], scheme: Scheme) -> Quantized:
    kind = QuantizedLinear if isinstance(layer, Linear) else QuantizedEmbedding
    twin = kind._for_layer(layer, parts, scheme)
    for name, value in vars(layer).items():  # its hooks, and whatever the model may read
        if name != "_compiled_call_impl":
            vars(twin).setdefault(name, value)
    return twin.train(layer.training)


def _dotted(path: str, name: str) -> str:
    return f"{path}.{name}".lstrip(".")
