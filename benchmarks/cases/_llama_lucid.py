"""A tiny Llama as a PyTorch user writes it. `_llama_mlx.py` is the same model."""

import lucid
from benchmarks.cases import _llama
from benchmarks.cases._llama import EPSILON, HEAD_WIDTH, HEADS, HIDDEN, LAYERS, VOCABULARY, WIDTH
from lucid import nn
from lucid.nn import functional as F


def rotate(x, cos, sin):
    first, second = x[..., : HEAD_WIDTH // 2], x[..., HEAD_WIDTH // 2 :]
    return x * cos + lucid.cat([-second, first], dim=-1) * sin


class Cache:
    def __init__(self, capacity, dtype):
        self.keys = lucid.zeros(1, HEADS, capacity, HEAD_WIDTH, dtype=dtype)
        self.values = lucid.zeros(1, HEADS, capacity, HEAD_WIDTH, dtype=dtype)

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

    def forward(self, x, cos, sin, start, cache):
        batch, length, _ = x.shape
        q = self.query(x).view(batch, length, HEADS, HEAD_WIDTH).transpose(1, 2)
        k = self.key(x).view(batch, length, HEADS, HEAD_WIDTH).transpose(1, 2)
        v = self.value(x).view(batch, length, HEADS, HEAD_WIDTH).transpose(1, 2)
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        if cache is not None:
            k, v = cache.update(start, k, v)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=length > 1)
        return self.out(mixed.transpose(1, 2).reshape(batch, length, WIDTH))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.attention = nn.RMSNorm(WIDTH, EPSILON), Attention()
        self.mlp_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.gate = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.up = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x, cos, sin, start, cache):
        x = x + self.attention(self.attention_norm(x), cos, sin, start, cache)
        hidden = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(hidden)) * self.up(hidden))


class Llama(nn.Module):
    def __init__(self, capacity):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm, self.head = nn.RMSNorm(WIDTH, EPSILON), nn.Linear(WIDTH, VOCABULARY, bias=False)
        for name, table in zip(("cos", "sin"), _llama.rotary_tables(capacity), strict=True):
            self.register_buffer(name, lucid.tensor(table))
        for name, param in self.named_parameters():
            param.data = lucid.tensor(_llama.initial(name, tuple(param.shape)))

    def forward(self, tokens, start=0, caches=(None,) * LAYERS):
        end = start + tokens.shape[1]
        x, cos, sin = self.embedding(tokens), self.cos[start:end], self.sin[start:end]
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cos, sin, start, cache)
        return self.head(self.norm(x))


def generator(dtype, capacity):
    """Return a function that generates tokens, and gives them and what the last layer cached."""
    dtype = getattr(lucid, dtype)
    model = Llama(capacity).to(dtype).eval()

    @lucid.no_grad()
    def generate(count):
        caches = [Cache(capacity, dtype) for _ in range(LAYERS)]
        token, text = lucid.tensor([[0]]), []
        for position in range(count):
            token = model(token, position, caches)[:, -1].argmax(dim=-1, keepdim=True)
            text.append(token.item())
        return [text, caches[-1].keys.float(), caches[-1].values.float()]

    return generate


def trainer(length, compiled):
    """Return a function that takes a step, evaluates all that it changed, and gives the loss."""
    model = Llama(length)
    optimizer = lucid.optim.AdamW(
        model.parameters(), _llama.LEARNING_RATE, weight_decay=_llama.WEIGHT_DECAY
    )

    def step(tokens, targets):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(tokens).view(-1, VOCABULARY), targets.view(-1))
        loss.backward()
        optimizer.step()
        return loss.detach()

    if compiled:
        step = lucid.compile(step, state=[model, optimizer])

    def train(tokens, targets):
        loss = step(tokens, targets)
        lucid.eval(loss, model, optimizer)
        return loss.item()

    return train
