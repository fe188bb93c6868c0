"""Teach a language model a text, by training small adapters (LoRA) over frozen 4-bit weights.

python examples/finetune_lora.py notes.txt --output adapter.safetensors
python examples/generate_text.py "My notes say" --raw --bits 4 --adapter adapter.safetensors
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
from llama import MODEL, add_adapters, find_folder, load_model, run_or_exit
from tqdm import tqdm
from transformers import AutoTokenizer

import lucid
from lucid.nn import functional as F
from lucid.utils.data import DataLoader, RandomSampler

PIECE = 2**20  # characters that are tokenised at a time


def open_tokens(path, tokenizer, scratch, device):
    """Tokenise a text file of any size into files, and return those as one deferred tensor."""
    shards = []
    try:
        with open(path, encoding="utf-8-sig") as file:
            while text := file.read(PIECE) + file.readline(PIECE):
                tokens = tokenizer.encode(text, add_special_tokens=not shards, verbose=False)
                np.save(shard := Path(scratch, f"{len(shards)}.npy"), np.array(tokens, np.int32))
                shards.append(lucid.open(shard, device=device))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}); save it as that") from None
    if sum(map(len, shards)) < 2:
        raise ValueError(f"{path} has too little text to learn from")
    return lucid.cat(shards)


def next_token_loss(model, windows):
    """Return how badly the model predicts each token of some windows from those before it."""
    logits = model(windows[:, :-1])
    return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten().long())


def run(options):
    """Load the model and the text, train, and save the adapters."""
    lucid.manual_seed(options.seed)
    folder = find_folder(options.model)
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        tokens = open_tokens(options.text, tokenizer, scratch, options.device)
        length = min(options.length, len(tokens) - 1)
        windows = tokens.unfold(0, length + 1, max(length // 2, 1))  # a batch reads only its own
        sampler = RandomSampler(windows, True, options.steps * options.batch_size)

        model = load_model(folder, options.device, options.bits)
        adapters = add_adapters(model, options.rank)
        optimizer = lucid.optim.AdamW(adapters.values(), options.learning_rate)
        print(f"{len(tokens):,} tokens; {sum(x.numel() for x in adapters.values()):,} parameters")

        losses, progress = [], tqdm(DataLoader(windows, options.batch_size, sampler=sampler))
        for batch in progress:
            optimizer.zero_grad()
            loss = next_token_loss(model, batch)
            loss.backward()
            optimizer.step()
            lucid.eval(loss, adapters, optimizer)
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise ValueError(f"the loss has become {losses[-1]}; try a lower --learning-rate")
            progress.set_postfix(loss=f"{losses[-1]:.3f}")
    lucid.save(adapters, options.output)
    print(f"loss: {losses[0]:.3f} at first, {losses[-1]:.3f} at last; saved {options.output}")
    print(f"peak memory of tensors: {lucid.get_peak_memory() / 1e6:.0f} MB")


def main(arguments=None):
    """Read the command line, and run."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("text", type=Path, help="a text file in UTF-8")
    add("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    add("--device", default="auto", help="cpu, metal or auto")
    add("--output", type=Path, default=Path("adapter.safetensors"))
    add("--bits", type=int, choices=[2, 3, 4, 5, 6, 8], default=4, help="of the frozen weights")
    add("--rank", type=int, default=8, help="of each adapter")
    add("--steps", type=int, default=100)
    add("--batch-size", type=int, default=2)
    add("--length", type=int, default=128, help="tokens in each sample")
    add("--learning-rate", type=float, default=1e-3)
    add("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if min(options.rank, options.steps, options.batch_size, options.length) < 1:
        parser.error("--rank, --steps, --batch-size and --length must be at least 1")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"--output must name a file in a folder that exists, got {options.output}")
    if options.output.resolve() == options.text.resolve():
        parser.error("--output would overwrite the text")
    run_or_exit(run, options, parser)


if __name__ == "__main__":
    main()
