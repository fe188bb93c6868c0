"""Rank sentences by how close their meaning is to a query, with a pretrained BERT in lucid.nn.

python examples/sentence_search.py "What should I cook tonight?"
python examples/sentence_search.py "refunds" --sentences faq.txt --model path/to/folder
"""

import argparse
import json
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from tqdm import tqdm

import lucid
from lucid import nn
from lucid.nn import functional as F

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
MAX_TOKENS = 256  # the model's own limit for a sentence; the rest is cut off
SENTENCES = [
    "The train to Lyon leaves at noon.",
    "Simmer the lentils with garlic and cumin.",
    "Our goalkeeper saved two penalties.",
    "The central bank raised interest rates.",
    "A kitten fell asleep on my keyboard.",
    "Heavy snow is expected in the mountains.",
    "This pasta takes ten minutes to make.",
    "The telescope found a distant planet.",
]

# Our name for each part of an encoder layer, and the checkpoint's.
LAYER_NAMES = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class SentenceEncoder(nn.Module):
    """BERT, whose token vectors are averaged into one unit vector per sentence."""

    def __init__(self, config):
        super().__init__()
        width, eps = config["hidden_size"], config["layer_norm_eps"]
        heads, hidden = config["num_attention_heads"], config["intermediate_size"]
        self.word_embeddings = nn.Embedding(config["vocab_size"], width)
        self.position_embeddings = nn.Embedding(config["max_position_embeddings"], width)
        self.token_type_embeddings = nn.Embedding(config["type_vocab_size"], width)
        self.LayerNorm = nn.LayerNorm(width, eps)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, hidden, 0.0, config["hidden_act"], eps, batch_first=True
            )
            for _ in range(config["num_hidden_layers"])
        )

    def forward(self, ids, padding):
        """Encode token ids of shape (sentences, tokens). `padding` is True past each one's end."""
        positions = lucid.arange(ids.shape[1], device=ids.device)
        x = self.word_embeddings(ids) + self.position_embeddings(positions)
        x = self.LayerNorm(x + self.token_type_embeddings.weight[0])
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=padding)
        return F.normalize(x.masked_fill(padding[..., None], 0).sum(1))


def renamed(weights, depth):
    """Return a BERT checkpoint under the names of `SentenceEncoder`."""
    state = {
        name.removeprefix("embeddings."): tensor
        for name, tensor in weights.items()
        if name.startswith("embeddings.") and name.endswith((".weight", ".bias"))
    }
    for n in range(depth):
        for kind in ("weight", "bias"):
            for ours, theirs in LAYER_NAMES.items():
                state[f"layers.{n}.{ours}.{kind}"] = weights[f"encoder.layer.{n}.{theirs}.{kind}"]
            parts = [
                weights[f"encoder.layer.{n}.attention.self.{part}.{kind}"]
                for part in ("query", "key", "value")
            ]
            state[f"layers.{n}.self_attn.in_proj_{kind}"] = lucid.cat(parts)
    return state


def model_folder(source):
    """Return a local folder as it is, or download the model of that name from Hugging Face."""
    return Path(
        source if Path(source).is_dir() else snapshot_download(source, allow_patterns=FILES)
    )


def load_encoder(folder):
    """Return the model, on the default device, and its tokenizer."""
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise SystemExit(f"{folder} lacks {', '.join(missing)}")
    config = json.loads((folder / "config.json").read_text())
    positions = config.get("position_embedding_type", "absolute")
    if config.get("model_type") != "bert" or positions != "absolute":
        raise SystemExit(f"{folder} does not hold a BERT model with absolute positions")
    model = SentenceEncoder(config).eval()
    model.load_state_dict(renamed(lucid.load(folder / "model.safetensors"), len(model.layers)))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(min(MAX_TOKENS, config["max_position_embeddings"]))
    tokenizer.enable_padding()  # to the longest sentence of each batch
    return model, tokenizer


@lucid.no_grad()
def embed(model, tokenizer, sentences, batch_size=4):
    """Return one unit vector for each sentence."""
    vectors = []
    for start in tqdm(range(0, len(sentences), batch_size), "Encoding", unit="batch"):
        batch = tokenizer.encode_batch(sentences[start : start + batch_size])
        ids = lucid.tensor([each.ids for each in batch])
        padding = lucid.tensor([each.attention_mask for each in batch]) == 0
        vectors.append(model(ids, padding))
        lucid.eval(vectors[-1])  # so that the bar shows work done, not work queued
    return lucid.cat(vectors)


def main(arguments=None):
    """Print the best matches, each with its cosine similarity."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("query", nargs="?", default="What should I cook tonight?")
    parser.add_argument("--sentences", type=Path, help="a text file with one sentence a line")
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--top", type=int, default=3, help="how many matches to print")
    parser.add_argument("--device", default="auto", help="cpu, metal or auto")
    options = parser.parse_args(arguments)
    lines = options.sentences.read_text("utf-8").splitlines() if options.sentences else SENTENCES
    sentences = [line.strip() for line in lines if line.strip()]
    if not sentences or options.top < 1:
        parser.error("expected at least one sentence, and --top of at least 1")

    with lucid.device(options.device):
        model, tokenizer = load_encoder(model_folder(options.model))
        vectors = embed(model, tokenizer, [options.query, *sentences])
        scores, rows = (vectors[1:] @ vectors[0]).topk(min(options.top, len(sentences)))
    print(options.query)
    for score, row in zip(scores.tolist(), rows.tolist(), strict=True):
        print(f"{score:6.3f}  {sentences[row]}")


if __name__ == "__main__":
    main()
