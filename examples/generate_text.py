"""Answer a prompt with a Llama-style language model, printing the text as it comes.

python examples/generate_text.py "Why is the sky blue?" --bits 4
python examples/generate_text.py "Once upon a time" --raw --temperature 0.8 --model path/to/folder
"""

import argparse
import time

from llama import MODEL, find_folder, load_adapters, load_model, read_json, run_or_exit
from transformers import AutoTokenizer, TextStreamer

import lucid

PROMPT_PIECE = 512  # tokens that go through the model at a time, which bounds the memory


def choose(logits, temperature=0.0, top_k=50, top_p=0.95):
    """Return the next token of each row: the likeliest, or a draw from the likely ones."""
    if not temperature:
        return logits.argmax(-1, keepdim=True)
    best, tokens = logits.topk(min(top_k, logits.shape[-1]))
    shares = (best.float() / temperature).softmax(-1)
    shares = shares.masked_fill(shares.cumsum(-1) - shares > top_p, 0)
    # This draws as `multinomial` does, whose check of the shares would wait for the device.
    winner = (shares / lucid.empty_like(shares).exponential_()).argmax(-1, keepdim=True)
    return tokens.take_along_dim(winner, -1)


@lucid.no_grad()
def generate(model, prompt, compiled=False, **sampling):
    """Yield the tokens that follow a list of tokens, for ever."""
    caches = model.new_caches()

    def step(tokens):
        return choose(model(tokens, caches, last_only=True), **sampling)

    *earlier, last = lucid.tensor([prompt], device=model.frequencies.device).split(PROMPT_PIECE, 1)
    for piece in earlier:
        model(piece, caches, last_only=True)
        lucid.eval(caches)
    token = step(last)
    if compiled:
        step = lucid.compile(step, state=caches)
    while True:
        lucid.async_eval(token)
        following = step(token)  # Python builds the next step while the device works on this one
        yield token.item()
        token = following


def stop_tokens(folder, tokenizer):
    """Return the tokens that end an answer."""
    path = folder / "generation_config.json"
    listed = read_json(path).get("eos_token_id") if path.exists() else None
    return {tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}


def run(options):
    """Load the model, print its answer, and then its speed and memory."""
    folder = find_folder(options.model)
    model = load_model(folder, options.device, options.bits)
    if options.adapter:
        load_adapters(model, options.adapter)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if tokenizer.chat_template and not options.raw:
        chat = [{"role": "user", "content": options.prompt}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    else:
        prompt = tokenizer.encode(options.prompt)
    if not prompt:
        raise ValueError("the prompt is empty")

    lucid.manual_seed(options.seed)
    sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p")}
    streamer, stops, times = TextStreamer(tokenizer), stop_tokens(folder, tokenizer), []
    start = time.perf_counter()
    for token in generate(model, prompt, options.compile, **sampling):
        times.append(time.perf_counter())
        if token in stops:
            break
        streamer.put(lucid.tensor([token]))
        if len(times) >= options.max_tokens:
            break
    streamer.end()
    print(f"\nprompt: {len(prompt)} tokens, {len(prompt) / (times[0] - start):.1f} per second")
    if times[1:]:
        speed = (len(times) - 1) / (times[-1] - times[0])
        print(f"answer: {len(times)} tokens, {speed:.1f} per second")
    print(f"peak memory of tensors: {lucid.get_peak_memory() / 1e6:.0f} MB")


def main(arguments=None):
    """Read the command line, and run."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="Why is the sky blue?")
    add("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    add("--device", default="auto", help="cpu, metal or auto")
    add("--bits", type=int, choices=[2, 3, 4, 5, 6, 8], help="quantise the weights")
    add("--adapter", help="a file that finetune_lora.py saved")
    add("--raw", action="store_true", help="continue the prompt, and do not answer it")
    add("--max-tokens", type=int, default=100)
    add("--temperature", type=float, default=0.0, help="0 always takes the likeliest token")
    add("--top-k", type=int, default=50, help="draw from so many tokens at most")
    add("--top-p", type=float, default=0.95, help="and from no more than make up this share")
    add("--seed", type=int, default=0)
    add("--compile", action="store_true", help="compile the step for one token")
    options = parser.parse_args(arguments)
    shares_fit = options.temperature >= 0 and options.top_p >= 0
    if min(options.max_tokens, options.top_k) < 1 or not shares_fit:
        parser.error("--max-tokens and --top-k start at 1, and --temperature and --top-p at 0")
    run_or_exit(run, options, parser)


if __name__ == "__main__":
    main()
