"""The figures on the built-in models' cards."""

import argparse
import random
import re
from collections import Counter, defaultdict
from itertools import pairwise, product
from pathlib import Path

import numpy as np

import glassformer as gf
from names import MEN, PLACES, WOMEN
from prepare import read_pairs
from verse import clauses, is_regular, split_poems

POEMS, BLANKS = 200, 3000
TOPICS = {
    "war": "战兵军戍塞胡剑征",
    "temples": "僧寺禅佛钟",
    "parting": "送别离",
    "court": "宫殿帝皇御",
    "flowers": "花柳莺蝶",
}
HAN = re.compile("[\u4e00-\u9fff]")


def score_poet(model: gf.Model, data: Path, split: str) -> None:
    """Each poem starts from the first character of a held-out one."""
    poems = split_poems(data)
    known = {clause for poem in poems["train"] for clause in clauses(poem)}
    written = [
        poem[0] + model.generate(poem[0], temperature=0.8, seed=seed) for seed, poem in enumerate(poems[split][:POEMS])
    ]
    copied = [clause in known for poem in written for clause in clauses(poem)]
    print(*written[:3], sep="\n")
    print(f"regular poems {np.mean([*map(is_regular, written)]):.1%}, clauses copied {np.mean(copied):.1%}")


def score_poet_experts(model: gf.Model, data: Path, split: str) -> None:
    score_poet(model, data, split)
    poems = [poem for poem in split_poems(data)[split] if is_regular(poem)]
    poems = [poem for poem in poems if len(model.tokenize(poem).ids) == len(poem)]  # it knows all their characters
    traces = [model.trace(poem, keep="*.routing") for poem in poems]
    clues = [clue for poem in poems for clue in clues_in(poem)]
    for layer in model.plan.mixtures:
        routing = np.concatenate([trace[f"{layer}.ffn.routing"].numpy() for trace in traces])
        taken = (routing > 0).sum(axis=0)
        print(f"{layer}: each expert takes", *(f"{load:.2f}" for load in taken / taken.mean()), "times its share")
        guesses = {kind: guessed([clue[kind] for clue in clues], routing.argmax(axis=1)) for kind in clues[0]}
        print("    the first expert is guessed from", *(f"{kind} {share:.0%}" for kind, share in guesses.items()))


def clues_in(poem: str) -> list[dict[str, object]]:
    """For each character: what might decide its expert. A poem's topic is the one that it has most words of."""
    counts = {topic: sum(map(poem.count, words)) for topic, words in TOPICS.items()}
    topic, size = max(counts, key=counts.__getitem__) if any(counts.values()) else None, len(clauses(poem)[0])
    return [
        {"nothing": None, "topic": topic, "place": (size, at % (size + 1)), "character": character}
        for at, character in enumerate(poem)
    ]


def guessed(clues: list[object], experts: np.ndarray) -> float:
    """The share that is right in the second half, by the commonest expert for each clue in the first."""
    pairs, half = list(zip(clues, experts, strict=True)), len(clues) // 2
    seen: dict[object, Counter[int]] = defaultdict(Counter)
    for clue, expert in pairs[:half]:
        seen[clue][expert] += 1
    anywhere = Counter(experts[:half])
    return float(np.mean([(seen[clue] or anywhere).most_common(1)[0][0] == expert for clue, expert in pairs[half:]]))


class NeighbourCounts:
    """Guesses the character c between l and r that makes P(c | l) · P(r | l, c) greatest, with Kneser-Ney smoothing."""

    DISCOUNT = 0.8

    def __init__(self, texts: list[str]) -> None:
        framed = [f"^{text}$" for text in texts]
        self.characters = sorted({*"".join(framed)})
        self.number = {character: at for at, character in enumerate(self.characters)}
        rows = [[self.number[character] for character in text] for text in framed]
        self.pairs = np.zeros((len(self.characters),) * 2, np.float32)  # [first, second]
        for pair, count in Counter(pair for row in rows for pair in pairwise(row)).items():
            self.pairs[pair] = count
        self.between: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        self.endings = np.zeros_like(self.pairs)  # how many characters have followed each pair
        triples = Counter(triple for row in rows for triple in zip(row, row[1:], row[2:], strict=False))
        for (left, middle, right), count in triples.items():
            self.between[left, right][middle] = count
            self.endings[left, middle] += 1
        seen = self.pairs > 0
        self.anywhere = seen.sum(axis=0) / np.float32(seen.sum())
        spared = self.DISCOUNT * seen.sum(axis=1, keepdims=True, dtype=np.float32) * self.anywhere
        self.next = ((self.pairs - self.DISCOUNT).clip(0) + spared) / self.pairs.sum(axis=1, keepdims=True).clip(1)
        self.is_han = np.array([bool(HAN.match(character)) for character in self.characters])

    def guess(self, text: str, at: int) -> str:
        left, right = (self.number.get(character) for character in f"^{text}$"[at : at + 3 : 2])
        chances = self.anywhere if left is None else self.next[left]
        if right is not None:
            onwards = self.next[:, right]
            if left is not None:
                counts, totals = np.zeros_like(onwards), self.pairs[left]
                for middle, count in self.between.get((left, right), {}).items():
                    counts[middle] = count - self.DISCOUNT
                sharper = (counts + self.DISCOUNT * self.endings[left] * onwards) / totals.clip(1)
                onwards = np.where(totals > 0, sharper, onwards)
            chances = chances * onwards
        return self.characters[int((chances * self.is_han).argmax())]


def score_reader(model: gf.Model, data: Path, split: str) -> None:
    """One Han character is hidden at a time. The counts come from the training text of the same kind."""
    everyday = {name: list(dict(read_pairs(data, name))) for name in ("train", split)}
    for kind, texts in {"verse": split_poems(data), "everyday": everyday}.items():
        places = [(text, match.start()) for text in texts[split] for match in HAN.finditer(text)]
        blanks, counts = random.Random(42).sample(places, BLANKS), NeighbourCounts(texts["train"])
        filled = model.fill([f"{text[:at]}[MASK]{text[at + 1 :]}" for text, at in blanks], top=1)
        ours = np.mean([one[0][0].token == text[at] for one, (text, at) in zip(filled, blanks, strict=True)])
        theirs = np.mean([counts.guess(text, at) == text[at] for text, at in blanks])
        print(f"{kind}: the model is right on {ours:.1%}, the counts on {theirs:.1%}")


def score_translator(model: gf.Model, data: Path, split: str) -> None:
    print(gf.evaluate(model, data / f"zh-en/{split}.tsv", beams=4))
    for kind, names in {"places": PLACES, "people": MEN + WOMEN}.items():
        written = model.generate([f"我爱{chinese}" for chinese, _ in names])
        wrong = {zh: text for (zh, en), text in zip(names, written, strict=True) if text.rstrip(".") != f"I love {en}"}
        print(f"我爱 with {kind}: {len(names) - len(wrong)} of {len(names)} exactly right; wrong: {wrong}")
    trace = model.trace("我爱北京")
    for layer, (row, label) in product(range(model.spec.decoder_layers), enumerate(trace.labels["decoder"])):
        if label.strip() in ("I", "love"):
            weights = trace[f"decoder.{layer}.cross.weights"][:, row].mean(dim=0).tolist()
            pairs = zip(trace.labels["encoder"], weights, strict=True)
            print(f"layer {layer}, row {row} ({label}):", *(f"{key} {weight:.2f}" for key, weight in pairs))


def main() -> None:
    scorers = {
        "poet": score_poet,
        "poet-experts": score_poet_experts,
        "reader": score_reader,
        "translator": score_translator,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=scorers)
    parser.add_argument("data", type=Path, help="as for prepare.py")
    parser.add_argument("--model", help="a folder to score in place of the built-in model")
    parser.add_argument("--split", choices=("valid", "test"), default="valid", help="test is for the final figure")
    arguments = parser.parse_args()
    scorers[arguments.name](gf.load(arguments.model or arguments.name), arguments.data, arguments.split)


if __name__ == "__main__":
    main()
