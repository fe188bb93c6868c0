"""A tiny Llama as an MLX user writes it. `_llama_lucid.py` is the same model."""

import mlx.core as mx
from mlx import nn, optimizers
from mlx.utils import tree_map_with_path

from benchmarks.cases import _llama
from benchmarks.cases._llama import EPSILON, HEAD_WIDTH, HEADS, HIDDEN, LAYERS, VOCABULARY, WIDTH


def rotate(x, cos, sin):
    first, second = x[..., : HEAD_WIDTH // 2], x[..., HEAD_WIDTH // 2 :]
    return x * cos + mx.concatenate([-second, first], axis=-1) * sin


class Cache:
    def __init__(self, capacity, dtype):
        self.keys = mx.zeros((1, HEADS, capacity, HEAD_WIDTH), dtype)
        self.values = mx.zeros((1, HEADS, capacity, HEAD_WIDTH), dtype)

    def update(self, start, keys, values):
        end = start + keys.shape[2]
        self.keys[:, :, start:end] = keys
        self.values[:, :, start:end] = values
        return self.keys[:, :, :end], self.values[:, :, :end]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.out = (
            nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4)
        )

    def __call__(self, x, cos, sin, start, cache):
        batch, length, _ = x.shape
        q = self.query(x).reshape(batch, length, HEADS, HEAD_WIDTH).swapaxes(1, 2)
        k = self.key(x).reshape(batch, length, HEADS, HEAD_WIDTH).swapaxes(1, 2)
        v = self.value(x).reshape(batch, length, HEADS, HEAD_WIDTH).swapaxes(1, 2)
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        if cache is not None:
            k, v = cache.update(start, k, v)
        mixed = mx.fast.scaled_dot_product_attention(
            q, k, v, scale=HEAD_WIDTH**-0.5, mask="causal" if length > 1 else None
        )
        return self.out(mixed.swapaxes(1, 2).reshape(batch, length, WIDTH))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.attention = nn.RMSNorm(WIDTH, EPSILON), Attention()
        self.mlp_norm = nn.RMSNorm(WIDTH, EPSILON)  # which calls mx.fast.rms_norm
        self.gate = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.up = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def __call__(self, x, cos, sin, start, cache):
        x = x + self.attention(self.attention_norm(x), cos, sin, start, cache)
        hidden = self.mlp_norm(x)
        return x + self.down(nn.silu(self.gate(hidden)) * self.up(hidden))


class Llama(nn.Module):
    def __init__(self, capacity, dtype=mx.float32):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = [Block() for _ in range(LAYERS)]
        self.norm, self.head = nn.RMSNorm(WIDTH, EPSILON), nn.Linear(WIDTH, VOCABULARY, bias=False)
        # The underscore keeps an array out of the parameters.
        self._cos, self._sin = (mx.array(table, dtype) for table in _llama.rotary_tables(capacity))
        self.update(
            tree_map_with_path(
                lambda name, param: mx.array(_llama.initial(name, param.shape), dtype),
                self.parameters(),
            )
        )

    def __call__(self, tokens, start=0, caches=(None,) * LAYERS):
        end = start + tokens.shape[1]
        x, cos, sin = self.embedding(tokens), self._cos[start:end], self._sin[start:end]
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cos, sin, start, cache)
        return self.head(self.norm(x))


def generator(dtype, capacity):
    """Return a function that generates tokens, and gives them and what the last layer cached."""
    dtype = getattr(mx, dtype)
    model = Llama(capacity, dtype)

    def generate(count):
        caches = [Cache(capacity, dtype) for _ in range(LAYERS)]
        token, text = mx.array([[0]]), []
        for position in range(count):
            token = model(token, position, caches)[:, -1].argmax(axis=-1, keepdims=True)
            text.append(token.item())
        return [text, caches[-1].keys.astype(mx.float32), caches[-1].values.astype(mx.float32)]

    return generate


def trainer(length, compiled):
    """Return a function that takes a step, evaluates all that it changed, and gives the loss."""
    model = Llama(length)
    optimizer = optimizers.AdamW(
        _llama.LEARNING_RATE, weight_decay=_llama.WEIGHT_DECAY, bias_correction=True
    )
    state = [model.state, optimizer.state]
    loss_and_grads = nn.value_and_grad(
        model, lambda x, y: nn.losses.cross_entropy(model(x), y, reduction="mean")
    )

    def step(tokens, targets):
        loss, grads = loss_and_grads(tokens, targets)
        optimizer.update(model, grads)
        return loss

    if compiled:
        step = mx.compile(step, inputs=state, outputs=state)

    def train(tokens, targets):
        loss = step(tokens, targets)
        mx.eval(loss, state)
        return loss.item()

    return train
