import runpy
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.peers import downloaded, peer
from tests.support.processes import ROOT

SENTENCES = ["Hi", "Naïve cafés serve 12 crêpes!", "A dog barks."]


@pytest.fixture(scope="module")
def example():
    for name in ("huggingface_hub", "tokenizers", "tqdm"):
        peer(name)
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "sentence_search.py")))


@pytest.fixture(scope="module")
def folder(example):
    return downloaded(lambda: example.model_folder(example.MODEL))


@pytest.fixture(scope="module")
def expected(example, folder):
    torch, transformers = peer("torch"), peer("transformers")
    tokenizer = downloaded(lambda: transformers.AutoTokenizer.from_pretrained(example.MODEL))
    model = transformers.AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():  # one at a time, so that no padding is involved
        tokens = [tokenizer(each, return_tensors="pt") for each in SENTENCES]
        means = torch.cat([model(**each).last_hidden_state.mean(1) for each in tokens])
    return torch.nn.functional.normalize(means).numpy()


def test_embeddings_match_transformers(example, folder, expected):
    vectors = example.embed(*example.load_encoder(folder), SENTENCES, batch_size=2)
    np.testing.assert_allclose(vectors.numpy(), expected, rtol=0, atol=1e-4)


def test_the_closest_sentence_comes_first(example, folder, tmp_path, capsys):
    file = tmp_path / "sentences.txt"
    file.write_text("Taxes rose.\n\nMy puppy howls.\nIt rains.\n")
    options = ["--model", str(folder), "--sentences", str(file), "--device", "metal", "--top", "9"]
    example.main(["A dog barks.", *options])
    _, best, *others = capsys.readouterr().out.splitlines()
    assert best.endswith("My puppy howls.")
    assert len(others) == 2


def test_a_folder_without_the_model_is_reported(example, tmp_path):
    with pytest.raises(SystemExit, match=r"lacks config\.json"):
        example.main(["--model", str(tmp_path)])
