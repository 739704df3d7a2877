"""Write what poet is first tuned on: requests, each with Tang verse that meets it."""

import argparse
import json
import random
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from asking import NAMES, SINGLE_LINES, Request, split_requests
from glassformer.checkpoints.hub import BUILTIN_FOLDER
from verse import clauses, first_four_lines, split_poems

EXAMPLES_A_REQUEST = {1: 48, 4: 24}  # by their lines. A short one teaches the character at less cost
# The usual template of plain words is in Latin letters, which poet has never read. This one also drops earlier turns,
# which no example has.
TEMPLATE = (
    "{% for message in messages[-1 if add_generation_prompt else -2:] %}"
    "{{ message['content'] + (eos_token if message['role'] == 'assistant' else '\\n') }}"
    "{% endfor %}"
)


def examples(requests: list[Request], poems: list[str], draw: random.Random) -> Iterator[dict[str, str]]:
    """The character is in the first line: where it may come anywhere, so small a model does not learn to heed it.

    People also leave out the form or the character, so some requests do.
    """
    meeting = defaultdict(list)
    for poem in poems:
        for form in (form for form in NAMES if Request(*form, "").has_its_form(poem)):
            for character in dict.fromkeys(poem[: form[1]]):
                meeting[Request(*form, character)].append(poem)
    for request in requests:
        for poem in draw.sample(meeting[request], min(EXAMPLES_A_REQUEST[request.lines], len(meeting[request]))):
            share = draw.random()
            prompt = request.worded(
                draw, with_form=share > 0.06 or request.lines == 1, with_character=not 0.05 < share < 0.1
            )
            yield {"prompt": prompt, "completion": poem}


def single_lines(requests: list[Request], poems: list[str], draw: random.Random) -> Iterator[dict[str, str]]:
    """Requests for one line, with the same characters."""
    lines = dict.fromkeys(f"{line}。" for poem in poems for line in clauses(poem))
    characters = dict.fromkeys(request.character for request in requests)
    return examples([Request(*form, one) for one in characters for form in SINGLE_LINES], [*lines], draw)


def write_lines(path: Path, rows: Iterable[dict[str, str]]) -> None:
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds poems/tang.txt")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    poems, draw, out = split_poems(arguments.data), random.Random(42), arguments.out
    requests = split_requests(poems["train"])
    poems = {split: first_four_lines(own) for split, own in poems.items()}  # quatrains alone are too few
    shutil.copytree(BUILTIN_FOLDER / "poet", out / "poet", dirs_exist_ok=True)
    (out / "poet/chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")
    rows = [row for make in (examples, single_lines) for row in make(requests["train"], poems["train"], draw)]
    write_lines(out / "examples-train.jsonl", rows)
    write_lines(out / "examples-valid.jsonl", examples(requests["valid"], poems["valid"], draw))


if __name__ == "__main__":
    main()
