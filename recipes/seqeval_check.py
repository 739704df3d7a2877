"""Score a model's `entities` with seqeval, as a check on `glassformer evaluate`."""

import argparse
from pathlib import Path

from seqeval.metrics import f1_score

import glassformer as gf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="a character and its BIO tag on each line")
    arguments = parser.parse_args()
    model, texts, wanted = gf.load(arguments.model), [], []
    for sentence in arguments.file.read_text(encoding="utf-8").strip().split("\n\n"):
        characters, tags = zip(*(line.rsplit(" ", 1) for line in sentence.split("\n")), strict=True)
        texts.append("".join(characters)[: model.spec.context - 2])
        wanted.append(list(tags))
    found = [["O"] * len(tags) for tags in wanted]
    for own, entities in zip(found, model.entities(texts), strict=True):
        for one in entities:
            own[one.start : one.end] = [f"B-{one.label}"] + [f"I-{one.label}"] * (len(one.text) - 1)
    print(f"seqeval F1 {100 * f1_score(wanted, found):.2f}")


if __name__ == "__main__":
    main()
