"""Whether `translate` loses a sentence: each one's translation alone must stand in its paragraph's, in order."""

import runpy
from pathlib import Path

import glassformer as gf

PARAGRAPHS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "support" / "paragraphs.py"))


def found(sentences: list[str], whole: str) -> int:
    count = 0
    for sentence in sentences:
        if sentence in whole:
            count, whole = count + 1, whole.partition(sentence)[2]
    return count


def main() -> None:
    for language, space, name, task in (
        ("ENGLISH", " ", "google-t5/t5-small", "translate English to German: "),
        ("CHINESE", "", "translator", ""),
    ):
        model, paragraphs = gf.load(name), PARAGRAPHS[language]
        alone = [model.generate([task + sentence for sentence in sentences]) for sentences in paragraphs]
        wholes = model.translate([task + space.join(sentences) for sentences in paragraphs])
        print(f"{name}: {sum(map(found, alone, wholes))} of {sum(map(len, paragraphs))} sentences")


if __name__ == "__main__":
    main()
