"""Write the files that the built-in models train and validate on."""

import argparse
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from names import MEN, PLACES, WOMEN, Pair, names_in, swap_names
from verse import clauses, is_regular, is_well_known, split_poems

POET_REPEATS, READER_REPEATS = 30, 6  # of the well-known poems
READER_COPIES, EVERYDAY_REPEATS = 3, 4  # in each copy the poems are cut anew
TRANSLATOR_COPIES = 10  # in each the names are drawn anew


def read_pairs(data: Path, split: str) -> list[Pair]:
    lines = (data / f"zh-en/{split}.tsv").read_text(encoding="utf-8").splitlines()
    return [(chinese, english) for chinese, _, english in (line.partition("\t") for line in lines)]


def with_repeats(poems: Iterable[str], times: int) -> list[str]:
    return [poem for poem in poems for _ in range(times if is_well_known(poem) else 1)]


def reader_lines(poems: list[str], sentences: list[str], draw: random.Random) -> Iterator[str]:
    """As people type: a whole poem, a couplet or a bare clause, and a sentence with or without its full stop."""
    for poem in poems:
        yield from draw.choices([[poem], re.findall("[^。？！]+.", poem), clauses(poem)], weights=[5, 4, 1])[0]
    for sentence in sentences:
        yield sentence.removesuffix("。") if draw.random() < 0.2 else sentence


def translator_pairs(data: Path, draw: random.Random) -> Iterator[Pair]:
    """No swap may make a held-out sentence, nor "I love" with a name, so that those test the model."""
    held_out = {_bare(text) for split in ("valid", "test") for pair in read_pairs(data, split) for text in pair}
    loves_a_name = re.compile(f"我爱({'|'.join(chinese for chinese, _ in PLACES + MEN + WOMEN)})")
    pairs = read_pairs(data, "train")
    with_places = [pair for pair in pairs if names_in(pair, PLACES)]
    with_people = {pair for pair in pairs if names_in(pair, MEN + WOMEN)}
    for _ in range(TRANSLATOR_COPIES):
        copy = [swap_names(pair, draw) if pair in with_people and draw.random() < 0.6 else pair for pair in pairs]
        copy += [swap_names(pair, draw) for pair in with_places * 3]
        copy = [pair for pair in copy if held_out.isdisjoint(map(_bare, pair)) and not loves_a_name.search(pair[0])]
        draw.shuffle(copy)
        while copy:
            chinese, english = copy.pop()
            if copy and draw.random() < 0.1:  # people type two sentences at once, and leave out full stops
                chinese, english = chinese + copy[-1][0], f"{english} {copy.pop()[1]}"
            yield chinese.removesuffix("。") if draw.random() < 0.2 else chinese, english


def _bare(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds poems/tang.txt and zh-en/{train,valid,test}.tsv")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    data, poems, draw = arguments.data, split_poems(arguments.data), random.Random(42)
    everyday = {split: list(dict(read_pairs(data, split))) for split in ("train", "valid")}
    verse, sentences = with_repeats(poems["train"], READER_REPEATS), everyday["train"] * EVERYDAY_REPEATS
    files = {
        "poet-train.txt": with_repeats(filter(is_regular, poems["train"]), POET_REPEATS),
        "poet-valid.txt": filter(is_regular, poems["valid"]),
        "poet-test.txt": filter(is_regular, poems["test"]),
        "reader-train.txt": reader_lines(verse * READER_COPIES, sentences * READER_COPIES, draw),
        "reader-valid.txt": [*poems["valid"], *everyday["valid"]],
        "translator-train.tsv": map("\t".join, translator_pairs(data, random.Random(42))),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (arguments.out / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
