"""What a precision costs, against fp32: in perplexity, BLEU, similarity and accuracy. Give the files that you have."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import sacrebleu
import torch
import torch.nn.functional as F

import glassformer as gf
from glassformer.data.text_files import read_text
from workloads import GPT2, GRANITE, SMOL

WINDOWS, WINDOW_CHARACTERS = 24, 1500
ENCODERS = ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "google-bert/bert-base-chinese")


def perplexity(path: Path, model: gf.Model) -> float:
    text = read_text(path)[: WINDOWS * WINDOW_CHARACTERS]
    loss, count = 0.0, 0
    for start in range(0, len(text), WINDOW_CHARACTERS):
        window = text[start : start + WINDOW_CHARACTERS]
        following = torch.tensor(model.tokenize(window).ids[1:])
        loss += F.cross_entropy(model.logits(window)[:-1], following, reduction="sum").item()
        count += len(following)
    return math.exp(loss / count)


def bleu(path: Path, model: gf.Model) -> float:
    german, english = _columns(path)
    written = model.generate([f"translate English to German: {text}" for text in english], beams=4, max_tokens=100)
    return sacrebleu.corpus_bleu(written, [german]).score


def spearman(path: Path, model: gf.Model) -> float:
    first, second, scores = _columns(path)
    cosines = F.cosine_similarity(model.embed(first), model.embed(second)).numpy()
    return 100 * np.corrcoef(_ranks(cosines), _ranks(np.array(scores, float)))[0, 1]


def accuracy(path: Path, model: gf.Model) -> float:
    """Through `classify`, since `evaluate` runs the fp32 network."""
    labels, texts = (column[1:] for column in _columns(path))
    answers = model.classify([text[: model.spec.context - 2] for text in texts])
    return 100 * np.mean([answer[0].label == label for answer, label in zip(answers, labels, strict=True)])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]


def _columns(path: Path) -> list[list[str]]:
    rows = (line.split("\t") for line in read_text(path).split("\n") if line)
    return [*map(list, zip(*rows, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="English prose")
    parser.add_argument("--pairs", type=Path, help="German, a tab, English")
    parser.add_argument("--similar", type=Path, help="two Chinese sentences and how alike they are, with tabs")
    parser.add_argument("--labelled", nargs=2, metavar=("FILE", "MODEL"), help="a header, then a label, a tab, a text")
    parser.add_argument("--precisions", nargs="+", default=["bf16", "int8", "int4"])
    arguments = parser.parse_args()
    file, classifier = arguments.labelled or (None, "")
    measures: list[tuple[Callable[[Path, gf.Model], float], Path | None, tuple[str, ...]]] = [
        (perplexity, arguments.text, (GPT2, SMOL, GRANITE)),
        (bleu, arguments.pairs, ("google-t5/t5-small",)),
        (spearman, arguments.similar, ENCODERS),
        (accuracy, file and Path(file), (classifier,)),
    ]
    for measure, path, names in measures:
        for name in names * bool(path):
            score = partial(measure, path)
            print(f"{measure.__name__} of {name}: fp32 {(exact := score(gf.load(name, device='cpu'))):.2f}", end="")
            for precision in arguments.precisions:
                rounded = score(gf.load(name, precision=precision, device="cpu"))
                change = f"{rounded / exact - 1:+.2%}" if measure is perplexity else f"{rounded - exact:+.2f}"
                print(f", {precision} {change}", end="", flush=True)
            print()


if __name__ == "__main__":
    main()
