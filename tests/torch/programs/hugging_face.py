"""Runs Hugging Face's libraries, on PyTorch or on Lucid: `hugging_face.py FOLDER DEVICE`.

The first run saves random models in the folder. Each run then writes its results there.
"""

import sys
from pathlib import Path

import numpy as np
import peft
import tokenizers
import torch
import transformers as hf

FOLDER, DEVICE = Path(sys.argv[1]), sys.argv[2]
IS_LUCID = torch.__name__ == "lucid.torch"

WIDTHS = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
LAYERS = {**WIDTHS, "num_hidden_layers": 1, "initializer_range": 0.2}
WORDS = {"vocab_size": 32, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**LAYERS, **WORDS, "num_key_value_heads": 1}
WAVES = {"conv_dim": [4, 4], "conv_stride": [4, 4], "conv_kernel": [8, 8]}
ARCHITECTURES = {
    "llama": (hf.AutoModelForCausalLM, {**DECODER, "tie_word_embeddings": True}),
    "mixtral": (hf.AutoModelForCausalLM, {**DECODER, "num_local_experts": 4}),
    "bert": (hf.AutoModelForSequenceClassification, {**LAYERS, **WORDS}),
    "t5": (
        hf.AutoModelForSeq2SeqLM,
        {**WORDS, "d_model": 16, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 5},
    ),
    "resnet": (hf.AutoModel, {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]}),
    "wav2vec2": (hf.AutoModel, {**LAYERS, **WAVES, "num_conv_pos_embeddings": 4}),
}


def array(tensor):
    return tensor.detach().cpu().numpy()


def noise(*shape):
    return torch.tensor(np.random.default_rng(0).normal(size=shape), dtype=torch.float32).to(DEVICE)


def tokens(rows=2):
    return torch.tensor(np.random.default_rng(1).integers(3, 32, (rows, 6)), device=DEVICE)


def load(name, **settings):
    auto, config = ARCHITECTURES[name]
    if not IS_LUCID:
        torch.manual_seed(0)
        auto.from_config(hf.AutoConfig.for_model(name, **config)).save_pretrained(FOLDER / name)
    return auto.from_pretrained(FOLDER / name, **settings).to(DEVICE)


def architecture(name):
    model = load(name)
    shapes = {"pixel_values": (2, 3, 16, 16), "input_values": (2, 200)}
    shape = shapes.get(model.main_input_name)
    given = noise(*shape) if shape else tokens()
    output = model(given, **{"decoder_input_ids": given} if name == "t5" else {})[0]
    yield "forward", array(output)
    (output * noise(*output.shape)).sum().backward()
    gradients = [array(each.grad).ravel() for each in model.parameters() if each.grad is not None]
    yield "gradients", np.concatenate(gradients)
    for beams in (1, 2) if model.can_generate() else ():
        text = model.generate(given, max_new_tokens=4, num_beams=beams, do_sample=False)
        yield f"generate with {beams} beams", array(text)


def pipeline():
    words = tokenizers.models.WordLevel({str(n): n for n in range(32)}, unk_token="3")
    splitter = tokenizers.Tokenizer(words)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="0")
    classify = hf.pipeline("text-classification", load("bert"), tokenizer=tokenizer, device=DEVICE)
    yield "scores", np.array([each["score"] for each in classify(["4 5 6", "9"], batch_size=2)])


def lora_trainer():
    """The adapter starts from a file, since the two libraries draw other numbers."""
    if not IS_LUCID:
        config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
        peft.get_peft_model(load("llama"), config).save_pretrained(FOLDER / "adapter")
    model = peft.PeftModel.from_pretrained(load("llama"), FOLDER / "adapter", is_trainable=True)
    rows = [{"input_ids": row, "labels": row} for row in tokens(4).tolist()]
    arguments = hf.TrainingArguments(
        FOLDER / f"trained on {torch.__name__}",
        per_device_train_batch_size=len(rows),  # so the order of the shuffle does not matter
        num_train_epochs=3,
        learning_rate=0.01,
        use_cpu=DEVICE == "cpu",
        report_to=[],
    )
    trainer = hf.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
    yield "losses", np.array([trainer.train().training_loss, trainer.evaluate()["eval_loss"]])
    merged = model.merge_and_unload()
    merged.save_pretrained(FOLDER / f"merged on {torch.__name__}")
    yield "merged", array(merged(tokens()).logits)


def four_bits():
    import lucid  # noqa: PLC0415

    config = hf.AutoConfig.for_model(
        "llama", **{**DECODER, "hidden_size": 64, "intermediate_size": 64}
    )
    model = hf.AutoModelForCausalLM.from_config(config).to(DEVICE)
    yield "before", array(model(tokens()).logits)
    lucid.nn.quantize(model)
    yield "after", array(model(tokens()).logits)
    yield "text", array(model.generate(tokens(), max_new_tokens=2, min_new_tokens=2))


jobs = {name: architecture(name) for name in ARCHITECTURES}
jobs |= {"pipeline": pipeline(), "LoRA": lora_trainer()} | ({"4": four_bits()} if IS_LUCID else {})
results = {f"{name}: {stage}": result for name, job in jobs.items() for stage, result in job}
np.savez(FOLDER / f"{torch.__name__}.npz", **results)
