"""A real language model, as `examples/llama.py` writes it, beside mlx-lm and transformers.

All compute in float32, and choose the likeliest token. A cache starts with random keys and values,
since a prompt of that length would take minutes on the CPU. `scale` is not used.
"""

import importlib
import json
import runpy
from functools import partial
from pathlib import Path

from benchmarks.cases._libraries import for_libraries, seeded

EXAMPLE = Path(__file__).parents[2] / "examples" / "llama.py"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEAR, FAR, TOKENS, FIRST_TOKEN = 20, 4000, 4, 100
RANK, ADAPTER_SCALE, SEQUENCES, LENGTH, LEARNING_RATE = 8, 2.0, 1, 256, 1e-4

both = for_libraries("lucid", "mlx_lm")


@both
def token(library, scale, position=NEAR, compiled=False, bits=None):
    """A few tokens from one position on. They are the result, with the last one's logits."""
    decode = {"lucid": _lucid_decoder, "mlx_lm": _mlx_lm_decoder}[library](position, compiled, bits)
    decode()  # which compiles, and lets each cache grow
    return decode


@both
def token_far(library, scale):
    return token(library, scale, FAR)


@both
def token_compiled(library, scale):
    return token(library, scale, compiled=True)


@both
def token_far_compiled(library, scale):
    return token(library, scale, FAR, compiled=True)


@both
def token_4_bits(library, scale):
    return token(library, scale, bits=4)


@both
def token_thread(library, scale):
    return token(library, scale)


def token_torch(scale):
    model, torch = _torch_model(), importlib.import_module("torch")
    cache = importlib.import_module("transformers").DynamicCache()
    for layer, past in enumerate(_pasts(NEAR)):
        cache.update(*map(torch.tensor, past), layer)

    @torch.no_grad()
    def decode():
        token, text = torch.tensor([[FIRST_TOKEN]]), []
        for _ in range(TOKENS):
            logits = model(token, past_key_values=cache).logits[:, -1]
            token = logits.argmax(-1, keepdim=True)
            text.append(token.item())
        cache.crop(-TOKENS)
        return [text, logits]

    return decode


token_compiled_torch = token_torch  # PyTorch always stays eager


def lora_lucid(scale):
    """A step of AdamW on adapters for each block's queries and values. It gives the first loss."""
    lucid, llama = importlib.import_module("lucid"), runpy.run_path(EXAMPLE)
    model = llama["load_model"](_folder(), lucid.get_default_device(), dtype=lucid.float32)
    adapters = llama["add_adapters"](model, RANK)
    optimizer, text = lucid.optim.AdamW(adapters.values(), LEARNING_RATE), lucid.tensor(_text())

    def step():
        optimizer.zero_grad()
        loss = lucid.nn.functional.cross_entropy(
            model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten()
        )
        loss.backward()
        optimizer.step()
        lucid.eval(loss, adapters, optimizer)
        return loss.item()

    return _after_one(step)


def lora_mlx_lm(scale):
    """The step of mlx-lm's trainer, which is compiled."""
    names = "mlx.core", "mlx.nn", "mlx.optimizers", "mlx_lm.tuner.utils", "mlx_lm.tuner.trainer"
    mx, nn, optimizers, adapting, trainer = map(importlib.import_module, names)
    model, optimizer, text = _mlx_lm_model(), optimizers.AdamW(LEARNING_RATE), mx.array(_text())
    model.freeze()
    keys = ["self_attn.q_proj", "self_attn.v_proj"]
    settings = {"rank": RANK, "scale": ADAPTER_SCALE, "dropout": 0.0, "keys": keys}
    adapting.linear_to_lora_layers(model, len(model.layers), settings)
    state, whole = [model.state, optimizer.state], mx.array([[0, LENGTH]] * SEQUENCES)

    @partial(mx.compile, inputs=state, outputs=state)
    def update(text):
        (loss, _), grads = nn.value_and_grad(model, trainer.default_loss)(model, text, whole)
        optimizer.update(model, grads)
        return loss

    def step():
        mx.eval(loss := update(text), state)
        return loss.item()

    return _after_one(step)


def lora_torch(scale):
    model = _torch_model()
    torch, peft = map(importlib.import_module, ("torch", "peft"))
    settings = peft.LoraConfig(
        r=RANK, lora_alpha=RANK * ADAPTER_SCALE, target_modules=["q_proj", "v_proj"]
    )
    model, text = peft.get_peft_model(model, settings), torch.tensor(_text())
    optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], LEARNING_RATE)

    def step():
        optimizer.zero_grad()
        logits = model(text[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        return loss.item()

    return _after_one(step)


def _after_one(step):
    first = step()  # which gives the optimiser its state
    return lambda: (step(), [first])[1]


def _lucid_decoder(position, compiled, bits):
    lucid, llama = importlib.import_module("lucid"), runpy.run_path(EXAMPLE)
    model = llama["load_model"](_folder(), lucid.get_default_device(), bits, lucid.float32)
    caches = model.new_caches()
    for cache, past in zip(caches, _pasts(position), strict=True):
        lucid.eval(cache.update(*map(lucid.tensor, past)))

    def step(token):
        logits = model(token, caches, last_only=True)
        return logits.argmax(-1, keepdim=True), logits

    step = lucid.compile(step, state=caches) if compiled else step

    @lucid.no_grad()
    def decode():
        token, text = lucid.tensor([[FIRST_TOKEN]]), []
        for _ in range(TOKENS):
            token, logits = step(token)
            text.append(token.item())
        for cache in caches:
            cache.truncate(position)
        return [text, logits]

    return decode


def _mlx_lm_decoder(position, compiled, bits):
    """It has no compiled form."""
    mx, model = importlib.import_module("mlx.core"), _mlx_lm_model(bits)
    caches = importlib.import_module("mlx_lm.models.cache").make_prompt_cache(model)
    for cache, past in zip(caches, _pasts(position), strict=True):
        mx.eval(cache.update_and_fetch(*map(mx.array, past)))

    def decode():
        token, text = mx.array([[FIRST_TOKEN]]), []
        for _ in range(TOKENS):
            logits = model(token, caches)[:, -1]
            token = logits.argmax(-1, keepdims=True)
            text.append(token.item())
        for cache in caches:
            cache.trim(TOKENS)
        return [text, logits]

    return decode


def _mlx_lm_model(bits=None):
    mx, nn, utils = map(importlib.import_module, ("mlx.core", "mlx.nn", "mlx_lm.utils"))
    model, _ = utils.load_model(_folder())
    model.set_dtype(mx.float32)
    if bits:
        nn.quantize(model, bits=bits)
    mx.eval(model.parameters())
    return model


def _torch_model():
    models = importlib.import_module("transformers").AutoModelForCausalLM
    return models.from_pretrained(_folder(), dtype="float32")


def _folder():
    download = importlib.import_module("huggingface_hub").snapshot_download
    return Path(download(MODEL, allow_patterns=["*.json", "*.safetensors"]))


def _pasts(length):
    config, random = json.loads((_folder() / "config.json").read_bytes()), seeded()
    width = config["hidden_size"] // config["num_attention_heads"]
    for _ in range(config["num_hidden_layers"]):
        yield random.standard_normal(
            (2, 1, config["num_key_value_heads"], length, width), "float32"
        )


def _text():
    return seeded().integers(10_000, size=(SEQUENCES, LENGTH + 1))
