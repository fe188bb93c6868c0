"""A Llama-style language model from a Hugging Face folder, for the examples that use one.

The attributes have the names of the checkpoint's keys, so its state loads as it is.
"""

import json
import math
import textwrap
from pathlib import Path

from huggingface_hub import snapshot_download

import lucid
from lucid import nn
from lucid.nn import functional as F

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["*.json", "*.jinja", "*.txt", "model*.safetensors"]
FAMILIES = ("llama", "mistral", "qwen2")
SIZES = (
    "hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "rms_norm_eps",
    "vocab_size",
)  # fmt: skip
ADAPTED = ("q_proj", "v_proj")
ADAPTER_SCALE = 2.0


class Attention(nn.Module):
    """Causal attention with rotary positions, in which query heads may share keys and values."""

    def __init__(self, config):
        super().__init__()
        width, heads = config["hidden_size"], config["num_attention_heads"]
        shared_heads = config.get("num_key_value_heads") or heads
        self.head_width = head_width = config.get("head_dim") or width // heads
        output_bias = config.get("attention_bias", False)
        bias = output_bias or config["model_type"] == "qwen2"
        self.q_proj = nn.Linear(width, heads * head_width, bias)
        self.k_proj = nn.Linear(width, shared_heads * head_width, bias)
        self.v_proj = nn.Linear(width, shared_heads * head_width, bias)
        self.o_proj = nn.Linear(heads * head_width, width, output_bias)

    def forward(self, x, frequencies, offset, cache):
        """Mix the positions of `x`, and those in any cache."""
        batch, length, _ = x.shape
        q = self.q_proj(x).view(batch, length, -1, self.head_width).transpose(1, 2)
        k = self.k_proj(x).view(batch, length, -1, self.head_width).transpose(1, 2)
        v = self.v_proj(x).view(batch, length, -1, self.head_width).transpose(1, 2)
        q = F.rope(q, offset, frequencies=frequencies)
        k = F.rope(k, offset, frequencies=frequencies)
        if cache is None:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        else:
            mixed = cache(q, k, v)
        return self.o_proj(mixed.transpose(1, 2).reshape(batch, length, -1))


class GatedLayers(nn.Module):
    """The feed-forward part of a block."""

    def __init__(self, config):
        super().__init__()
        width, hidden = config["hidden_size"], config["intermediate_size"]
        bias = config.get("mlp_bias", False)
        self.gate_proj = nn.Linear(width, hidden, bias)
        self.up_proj = nn.Linear(width, hidden, bias)
        self.down_proj = nn.Linear(hidden, width, bias)

    def forward(self, x):
        """Transform each position on its own."""
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Module):
    """Attention and then the gated layers, each added to its input."""

    def __init__(self, config):
        super().__init__()
        self.input_layernorm, self.self_attn = norm(config), Attention(config)
        self.post_attention_layernorm, self.mlp = norm(config), GatedLayers(config)

    def forward(self, x, frequencies, offset, cache):
        """Return the next hidden states."""
        x = x + self.self_attn(self.input_layernorm(x), frequencies, offset, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Module):
    """From token ids of shape `(batch, length)` to the logits of the token after each."""

    def __init__(self, config):
        super().__init__()
        width, words = config["hidden_size"], config["vocab_size"]
        self.model = nn.Module()
        self.model.embed_tokens = nn.Embedding(words, width)
        self.model.layers = nn.ModuleList(Block(config) for _ in range(config["num_hidden_layers"]))
        self.model.norm = norm(config)
        self.lm_head = nn.Linear(width, words, bias=False)
        if config.get("tie_word_embeddings"):
            self.lm_head.weight = self.model.embed_tokens.weight
        self.frequencies = None  # no buffer, since casting the model must leave it in float32

    def forward(self, tokens, caches=None, last_only=False):
        """With `caches`, the tokens go on from those of earlier calls."""
        body = self.model
        x, offset = body.embed_tokens(tokens), caches[0].offset if caches else 0
        for block, cache in zip(body.layers, caches or [None] * len(body.layers), strict=True):
            x = block(x, self.frequencies, offset, cache)
        return self.lm_head(body.norm(x[:, -1] if last_only else x))

    def new_caches(self):
        """Return an empty cache for each block."""
        return [nn.KVCache() for _ in self.model.layers]


class Adapted(nn.Module):
    """A frozen layer plus a trained product of two thin matrices (LoRA), which starts at zero."""

    def __init__(self, base, rank):
        super().__init__()
        self.base, device = base, base.weight.device
        self.down = nn.Linear(base.in_features, rank, bias=False, device=device)
        self.up = nn.Linear(rank, base.out_features, bias=False, device=device)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        """The adapter stays in float32, where small updates are not rounded away."""
        return self.base(x) + self.up(self.down(x.float()) * ADAPTER_SCALE).to(x.dtype)


def norm(config):
    """Return a norm of the hidden states."""
    return nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])


def rotary_frequencies(config, width):
    """Return the angle by which each pair of a head's features turns for each position."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    base = rope.get("rope_theta") or config.get("rope_theta", 10_000.0)
    plain = base ** -(lucid.arange(0, width, 2, dtype=lucid.float64, device="cpu") / width)
    match rope.get("rope_type") or rope.get("type", "default"):
        case "default":
            return plain
        case "linear":
            return plain / rope["factor"]
        case "llama3":  # slow pairs are slowed further, and fast ones kept
            turns = plain * rope["original_max_position_embeddings"] / math.tau
            low, high = rope["low_freq_factor"], rope["high_freq_factor"]
            return lucid.lerp(
                plain / rope["factor"], plain, ((turns - low) / (high - low)).clamp(0, 1)
            )
        case other:
            raise ValueError(f"rotary scaling of type {other!r} is not implemented here")


def find_folder(name):
    """Return a model's folder, which is downloaded unless `name` is one."""
    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(snapshot_download(name, allow_patterns=FILES))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{name!r} is no folder, and the hub gave no such model: {error}"
        ) from None


def read_json(path):
    """Return what a JSON file holds."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def read_config(folder):
    """Return a model's settings, if this file can follow them."""
    config = read_json(folder / "config.json")
    if (family := config.get("model_type")) not in FAMILIES:
        raise ValueError(f"{folder} holds a {family!r} model, and not one of {FAMILIES}")
    if missing := [key for key in SIZES if key not in config]:
        raise ValueError(f"the config.json in {folder} lacks {', '.join(missing)}")
    has_window = config.get("sliding_window") and config.get("use_sliding_window", True)
    if has_window or config.get("hidden_act", "silu") != "silu" or config.get("rope_traditional"):
        raise ValueError("only full attention, SiLU and Llama's rotary pairs are implemented here")
    if "quantization_config" in config and "quantization" not in config:
        raise ValueError(f"{folder} is quantised, but not by MLX")
    return config


def load_model(folder, device, bits=None, dtype=None):
    """Load a model, frozen. With `bits` it is quantised as it is read, unless it is already."""
    config, device = read_config(folder), lucid.device(device)
    state = lucid.open(folder, device=device)
    dtype = dtype or (lucid.float32 if device == "cpu" else None)  # the CPU is slow in 16 bits
    if dtype:
        state = {key: x.to(dtype) if x.is_floating_point() else x for key, x in state.items()}
    if config.get("tie_word_embeddings"):
        table = "model.embed_tokens."
        state |= {key.replace(table, "lm_head."): x for key, x in state.items() if table in key}

    with lucid.device("meta"):
        model = Llama(config).to(state["model.norm.weight"].dtype).requires_grad_(False).eval()
    if saved := config.get("quantization"):

        def as_saved(name, layer):
            is_tied = name == "lm_head" and config.get("tie_word_embeddings")
            own = saved.get("model.embed_tokens" if is_tied else name)
            return f"{name}.scales" in state and (own or True)

        mode = saved.get("mode", "affine")
        nn.quantize(model, saved["bits"], saved["group_size"], mode, predicate=as_saved)
    model.load_state_dict({k: x for k, x in state.items() if "rotary_emb" not in k}, assign=True)
    if bits and not saved:
        nn.quantize(model, bits)
    head_width = model.model.layers[0].self_attn.head_width
    model.frequencies = rotary_frequencies(config, head_width).to(device, lucid.float32)
    lucid.eval(model)
    return model


def add_adapters(model, rank):
    """Put adapters on some layers of each block, and return their parameters by name."""
    for block in model.model.layers:
        for name in ADAPTED:
            setattr(block.self_attn, name, Adapted(getattr(block.self_attn, name), rank))
    return {name: each for name, each in model.named_parameters() if each.requires_grad}


def load_adapters(model, path):
    """Add the adapters that were saved from what `add_adapters` returned."""
    saved = lucid.load(path)
    try:
        shapes = {name: each.shape for name, each in saved.items()}
        rank = min(min(shapes.values()))
    except (AttributeError, ValueError):
        raise ValueError(f"{path} does not hold adapters") from None
    if {name: each.shape for name, each in add_adapters(model, rank).items()} != shapes:
        raise ValueError(f"{path} does not hold adapters for this model")
    model.load_state_dict(saved, strict=False)


def run_or_exit(run, options, parser):
    """Call `run(options)`, and end with one line if the input is at fault, or on Ctrl-C."""
    try:
        run(options)
    except (OSError, ValueError, lucid.LucidError) as error:
        parser.exit(1, f"error: {textwrap.shorten(str(error), 400)}\n")
    except KeyboardInterrupt:
        parser.exit(130, "\ninterrupted\n")
