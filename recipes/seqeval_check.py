"""Score an entity model with `transformers` and seqeval alone, as a check on `glassformer evaluate`."""

import argparse
from pathlib import Path

import torch
import transformers as tf
from seqeval.metrics import f1_score


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="a character and its BIO tag on each line")
    arguments = parser.parse_args()
    tokenizer = tf.AutoTokenizer.from_pretrained(arguments.model)
    model = tf.AutoModelForTokenClassification.from_pretrained(arguments.model)
    wanted, found = [], []
    for sentence in arguments.file.read_text(encoding="utf-8").strip().split("\n\n"):
        characters, tags = zip(*(line.rsplit(" ", 1) for line in sentence.split("\n")), strict=True)
        inputs = tokenizer("".join(characters), truncation=True, return_offsets_mapping=True, return_tensors="pt")
        offsets = inputs.pop("offset_mapping")[0].tolist()
        own, last_word, tag = ["O"] * len(tags), None, "O"
        labels = model(**inputs).logits[0].argmax(dim=1).tolist()
        for (start, end), word, label in zip(offsets, inputs.word_ids(), labels, strict=True):
            for at in range(start, end):  # a word takes its first token's tag
                tag = model.config.id2label[label] if word != last_word else tag.replace("B-", "I-")
                own[at], last_word = tag, word
        wanted.append(list(tags))
        found.append(own)
    print(f"seqeval F1 {100 * f1_score(wanted, found):.2f}")


if __name__ == "__main__":
    main()
