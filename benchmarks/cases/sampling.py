"""Drawing the next token from the logits of a vocabulary of 49,152, as PyTorch users write it.

One token is far the likeliest, so that every library draws it. `scale` is not used.
"""

from benchmarks.cases._libraries import for_libraries, load, seeded

VOCABULARY, TEMPERATURE, TOP_K, TOP_P = 49_152, 0.8, 50, 0.9

both = for_libraries("lucid", "torch")


@both
def top_k(library, scale):
    module, logits = _logits(library)

    def work():
        best, tokens = logits.topk(TOP_K)
        drawn = module.multinomial((best / TEMPERATURE).softmax(-1), 1)
        return [tokens.take_along_dim(drawn, -1).item()]

    return work


@both
def top_p(library, scale):
    module, logits = _logits(library)

    def work():
        shares, tokens = (logits / TEMPERATURE).softmax(-1).sort(-1, descending=True)
        drawn = module.multinomial(shares.masked_fill(shares.cumsum(-1) - shares > TOP_P, 0), 1)
        return [tokens.take_along_dim(drawn, -1).item()]

    return work


def _logits(library):
    module, convert, _ = load(library)
    logits = 3 * seeded().standard_normal((1, VOCABULARY), dtype="float32")
    logits[0, VOCABULARY // 3] = 40
    return module, convert(logits)
