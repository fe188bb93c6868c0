"""The language-model examples against transformers and mlx-lm, on tiny models and a real one."""

import importlib
import json
import re
from itertools import islice
from unittest.mock import Mock

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base.streams import on_stream
from tests.support.peers import downloaded, peer
from tests.support.processes import ROOT, run

pytestmark = pytest.mark.usefixtures("unfused")

PROMPT = [5, 9, 2, 30, 7]
SIZES = {
    "vocab_size": 40, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2,
    "eos_token_id": None,
}  # fmt: skip
LLAMA_3 = {
    "rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0,
    "high_freq_factor": 4.0, "original_max_position_embeddings": 32,
}  # fmt: skip
KINDS = {
    "tied": ("Llama", {"tie_word_embeddings": True}),
    "llama 3": ("Llama", {"rope_parameters": LLAMA_3, "attention_bias": True, "head_dim": 32}),
    "mistral": ("Mistral", {"sliding_window": None}),
    "qwen2": ("Qwen2", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}),
}
TEXT = "one two three é four five\nsix seven eight\n" * 20


@pytest.fixture
def examples(monkeypatch):
    peer("transformers")
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


def saved_model(folder, kind):
    torch, transformers, tokenizers = map(peer, ("torch", "transformers", "tokenizers"))
    family, settings = KINDS[kind]
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SIZES, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter)
    model.save_pretrained(folder, max_shard_size="100KB")
    words = [*dict.fromkeys(TEXT.split()), *map(str, range(40))][:40]
    vocabulary = tokenizers.models.WordLevel({word: id for id, word in enumerate(words)}, "0")
    tokenizer = tokenizers.Tokenizer(vocabulary)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return model


def assert_follows(examples, model, logits_of, prompt, count, compiled=False):
    """The greedy text, and the logits at each of its positions, are those of a peer."""
    tokens = examples("generate_text").generate(model, prompt, compiled)
    text = [*prompt, *islice(tokens, count)]
    expected = logits_of([text])
    np.testing.assert_allclose(model(lucid.tensor([text])).numpy(), expected, rtol=0, atol=1e-3)
    assert text[len(prompt) :] == expected[0, len(prompt) - 1 : -1].argmax(-1).tolist()


def by_transformers(model):
    return lambda text: model(peer("torch").tensor(text)).logits.detach().numpy()


def by_mlx_lm(folder, bits=None):
    def logits_of(text):
        with on_stream("cpu"):
            model, _ = peer("mlx_lm.utils").load_model(folder)
            model.set_dtype(mx.float32)
            if bits:
                peer("mlx.nn").quantize(model, bits=bits)
            return np.array(model(mx.array(text)))

    return logits_of


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_tiny_model_follows_transformers(examples, device, kind, compiled, tmp_path, monkeypatch):
    theirs = saved_model(tmp_path, kind)
    monkeypatch.setattr(examples("generate_text"), "PROMPT_PIECE", 3)
    model = examples("llama").load_model(tmp_path, device)
    assert_follows(examples, model, by_transformers(theirs), PROMPT, 8, compiled)


@pytest.mark.parametrize("kind", ["tied", "llama 3"])
def test_quantised_folders_go_both_ways(examples, device, kind, tmp_path):
    load_model, theirs = examples("llama").load_model, tmp_path / "theirs"
    saved_model(ours := tmp_path / "ours", kind)
    if kind == "llama 3":  # as models on the hub have it
        config = json.loads((ours / "config.json").read_text())
        config |= {"rope_scaling": config.pop("rope_parameters"), "rope_theta": 100.0}
        (ours / "config.json").write_text(json.dumps(config))
    with on_stream("cpu"):
        peer("mlx_lm").convert(str(ours), str(theirs), quantize=True, q_bits=6, q_group_size=32)
    assert_follows(examples, load_model(theirs, device), by_mlx_lm(theirs), PROMPT, 4)

    model = load_model(ours, device, bits=4)
    state = {k: x for k, x in model.state_dict().items() if kind != "tied" or "lm_head" not in k}
    lucid.save(state, theirs / "model.safetensors")
    config = json.loads((theirs / "config.json").read_text())
    config["quantization"] = {"bits": 4, "group_size": 64}
    (theirs / "config.json").write_text(json.dumps(config))
    assert_follows(examples, model, by_mlx_lm(theirs), PROMPT, 4)


@pytest.mark.parametrize("bits", [None, 4])
def test_the_real_model(examples, bits):
    llama, transformers = examples("llama"), peer("transformers")
    downloaded(lambda: llama.snapshot_download(llama.MODEL, allow_patterns=llama.FILES))
    folder = llama.find_folder(llama.MODEL)
    prompt = transformers.AutoTokenizer.from_pretrained(folder).encode("The capital of France")
    if bits:
        logits_of = by_mlx_lm(folder, bits)
    else:
        load = transformers.AutoModelForCausalLM.from_pretrained
        logits_of = by_transformers(load(folder, dtype="float32"))
    assert_follows(examples, llama.load_model(folder, "cpu", bits), logits_of, prompt, 4)


def test_a_hugging_face_model_answers_in_4_bits(tmp_path):
    theirs = saved_model(tmp_path, "tied")
    for weight in [each for each in theirs.parameters() if each.ndim == 2]:
        with on_stream("cpu"):
            rounded = mx.dequantize(*mx.quantize(mx.array(weight.detach().numpy())))
            weight.data = peer("torch").tensor(np.array(rounded))
    tokenizer = peer("transformers").AutoTokenizer.from_pretrained(tmp_path)
    text = theirs.generate(tokenizer.encode("one two", return_tensors="pt"), max_new_tokens=4)
    script = ROOT / "examples" / "hugging_face_4_bits.py"
    printed = run(script, "one two", "--model", tmp_path, "--max-tokens", 4)
    assert printed.splitlines()[-1] == tokenizer.decode(text[0, 2:])


def test_sampling_draws_the_likely_tokens_in_proportion(examples, device):
    logits = lucid.tensor([0.05, 0.5, 0.15, 0.3]).log().expand(4000, 4)
    for top_k, top_p, expected in [(3, 1.0, [0, 0.53, 0.16, 0.31]), (9, 0.6, [0, 0.62, 0, 0.38])]:
        drawn = examples("generate_text").choose(logits, 1.0, top_k, top_p)
        np.testing.assert_allclose(drawn.flatten().bincount().numpy() / 4000, expected, atol=0.03)


def test_an_adapter_learns_a_text_and_then_continues_it(examples, device, tmp_path, capsys):
    saved_model(tmp_path, "tied")
    (text := tmp_path / "text.txt").write_text(TEXT, "utf-8")
    adapter = str(tmp_path / "adapter.safetensors")
    common = ["--model", str(tmp_path), "--device", str(device), "--bits", "4"]
    training = ["--steps", "40", "--length", "15", "--learning-rate", "0.01", "--output", adapter]
    examples("finetune_lora").main([str(text), *common, *training])
    first, last = map(float, re.findall(r"([\d.]+) at", capsys.readouterr().out))
    assert last < first / 4
    answer = ["one two three", "--adapter", adapter, "--max-tokens", "4"]
    examples("generate_text").main([*answer, *common])
    printed = capsys.readouterr().out
    assert printed.startswith("é four five six")
    assert re.search(r"4 tokens, [\d.]+ per second\npeak memory of tensors: \d+ MB", printed)


def test_a_text_as_people_save_it(examples, tmp_path, monkeypatch):
    saved_model(tmp_path, "tied")
    tuning, tokenizer = examples("finetune_lora"), peer("transformers").AutoTokenizer
    tokenizer = tokenizer.from_pretrained(tmp_path)
    monkeypatch.setattr(tuning, "PIECE", 50)

    def tokens(data):
        (tmp_path / "text").write_bytes(data)
        return tuning.open_tokens(tmp_path / "text", tokenizer, tmp_path, "cpu").tolist()

    assert tokens(TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == tokenizer.encode(TEXT)
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(ValueError, match="is not UTF-8 text"):
            tokens(TEXT.encode(encoding))
    with pytest.raises(ValueError, match="too little text"):
        tokens(b"")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gemma"}, "holds a 'gemma' model"),
        ({"sliding_window": 4}, "only full attention"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "'yarn' is not implemented"),
        ({"quantization_config": {"quant_method": "gptq"}}, "not by MLX"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(examples, change, message, tmp_path):
    saved_model(tmp_path, "tied")
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        examples("llama").load_model(tmp_path, "cpu")


def test_bad_input_ends_in_one_line(examples, tmp_path, monkeypatch, capsys):
    saved_model(tmp_path, "tied")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text(TEXT, "utf-8")
    for name, content in {"none": {}, "bare": lucid.ones(2), "other": {"x": lucid.ones(2)}}.items():
        lucid.save(content, name)
    for name, config in {"cut": "{", "short": '{"model_type": "llama"}'}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(config)

    def last_line(example, arguments):
        with pytest.raises(SystemExit, match=r"[1-9]"):
            examples(example).main(["--model", ".", *arguments.split()])
        return capsys.readouterr().err.splitlines()[-1]

    for example, arguments, message in [
        ("generate_text", "--model ./missing", "'./missing' is no folder"),
        ("generate_text", "--model cut", "config.json is not JSON"),
        ("generate_text", "--model short", "lacks hidden_size"),
        ("generate_text", "--adapter none", "does not hold adapters"),
        ("generate_text", "--adapter bare", "does not hold adapters"),
        ("generate_text", "--adapter other", "does not hold adapters for this model"),
        ("generate_text", "--temperature nan", "--temperature and --top-p at 0"),
        ("finetune_lora", "text --output ./text", "would overwrite the text"),
        ("finetune_lora", "text --length 4 --learning-rate 1e30", "the loss has become nan"),
    ]:
        assert message in last_line(example, arguments)
    assert not (tmp_path / "adapter.safetensors").exists()
    monkeypatch.setattr(examples("generate_text"), "choose", Mock(side_effect=KeyboardInterrupt))
    assert last_line("generate_text", "one") == "interrupted"
