"""Run a Hugging Face language model in 4 bits, through `transformers` and without PyTorch.

python examples/hugging_face_4_bits.py "Why is the sky blue?"
python examples/hugging_face_4_bits.py "Name a colour." --model path/to/folder
"""

import argparse

from llama import MODEL, run_or_exit

import lucid


def run(options):
    """Load the model, quantise it, and print its answer as it comes."""
    lucid.torch.install()  # before transformers looks for torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer  # noqa: PLC0415

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model).to(lucid.device(options.device))
    before = model.get_memory_footprint()
    lucid.nn.quantize(model, bits=4)
    print(f"weights: {before / 1e6:.0f} MB, now {model.get_memory_footprint() / 1e6:.0f} MB")

    if tokenizer.chat_template:
        chat = [{"role": "user", "content": options.prompt}]
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
    else:
        prompt = tokenizer(options.prompt, return_tensors="pt", return_token_type_ids=False)
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    model.generate(**prompt.to(model.device), max_new_tokens=options.max_tokens, streamer=streamer)


def main():
    """Read the command line, and run."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?")
    parser.add_argument(
        "--model", default=MODEL, help="a name on the Hugging Face hub, or a folder"
    )
    parser.add_argument("--device", default="auto", help="cpu, metal or auto")
    parser.add_argument("--max-tokens", type=int, default=60)
    run_or_exit(run, parser.parse_args(), parser)


if __name__ == "__main__":
    main()
