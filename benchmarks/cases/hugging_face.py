"""An unmodified PyTorch library: the same code on PyTorch and under `python -m lucid run`.

The model is so small that PyTorch does all its work on the calling thread, so its thread's time is
its whole time. `scale` is not used.
"""

import importlib
import tempfile

from benchmarks.cases._libraries import for_libraries, seeded

SIZES = {
    "vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4,
    "num_attention_heads": 4, "num_key_value_heads": 2,
}  # fmt: skip
PROMPT, TOKENS = list(range(3, 11)), 64


@for_libraries("lucid", "torch")
def generate(library, scale):
    torch, transformers = map(importlib.import_module, ("torch", "transformers"))
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    model, numbers = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)), seeded()
    for weight in model.parameters():
        weight.data.copy_(torch.tensor(0.3 * numbers.standard_normal(weight.shape, "float32")))
    with tempfile.TemporaryDirectory() as folder:  # so that the weights arrive as users' do
        model.save_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.to(torch.get_default_device())
    prompt = torch.tensor([PROMPT])
    options = {"attention_mask": torch.ones_like(prompt), "do_sample": False, "pad_token_id": 0}
    return lambda: model.generate(
        prompt, max_new_tokens=TOKENS, min_new_tokens=TOKENS, **options
    ).tolist()
