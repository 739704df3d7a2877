"""Table in, table out: what the verbs that answer rows have in common."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from glassformer.cli import options as arg
from glassformer.cli.output import notice, print_json, printable
from glassformer.errors import GlassformerError, log, once_each

if TYPE_CHECKING:
    from glassformer.data.table_output import Write
    from glassformer.data.table_stream import Entry, TableStream


class Job(NamedTuple):
    names: list[str]  # of the answer's columns
    answer: Callable[[list[Any]], list[list[Any]]]  # texts -> a value for each name, for each text
    at_once: int = 256  # rows


@dataclass(frozen=True)
class Input:
    """The flags that say where texts come from, and where a table's answers go."""

    file: Annotated[
        Path | None,
        Option(
            "--file", metavar="F", help="A text on each line; - is standard input. With -o, any table that train reads."
        ),
    ] = None
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="F", help="Write the rows and their answers: .xlsx, .csv or .jsonl."),
    ] = None
    text_column: arg.Column = None
    second_column: arg.Column = None
    sheet: arg.Sheet = None
    header: arg.Header = None
    separator: arg.Separator = None

    def table(self, text: str | None) -> "TableStream | None":
        """None where the input is one text, or plain lines."""
        from glassformer.data.spreadsheets import SPREADSHEETS

        layout = {name: value for name, value in vars(self).items() if name not in ("file", "output")}
        is_asked = self.output is not None or any(value is not None for value in layout.values())
        if not is_asked and not (self.file and self.file.suffix.lower() in SPREADSHEETS):
            return None
        if self.file is None or text is not None:
            raise GlassformerError(
                "-o and the flags for columns are for a table. Name it with --file, and give no TEXT."
            )

        from glassformer.data.layout import Layout
        from glassformer.data.table_output import check_fits, check_output
        from glassformer.data.table_stream import TableStream

        if self.output:
            check_output(self.output.expanduser(), self.file.expanduser())
        table = TableStream(self.file.expanduser(), Layout(**layout))
        if self.output:
            check_fits(self.output, table.height + 1, table.longest)
        return table

    def texts(self, text: str | None) -> list[str]:
        return arg.read_texts(text, self.file, " To answer one column, add -o answers.xlsx or --text-column.")

    def answer(self, table: "TableStream", job: Job, as_json: bool) -> None:
        from glassformer.data.table_output import ABSENT, holds_records_only
        from glassformer.progress import Progress

        if self.output and as_json:
            raise GlassformerError("Give -o or --json, not both. For JSON in a file, end its name in .jsonl.")
        job.answer([])  # a fault of the model or of an option is no row's
        notice(table.describe())
        added = _beside(table.names, [*job.names, "note"])
        is_bare = holds_records_only(self.output) if self.output else as_json
        notes, rows, answered, entries = Counter[str](), 0, 0, table.entries()
        first_note = ""
        with self._writing([*table.names, *added], as_json) as write, Progress() as progress, once_each():
            while chunk := list(islice(entries, job.at_once)):
                replies = iter(_replies(table, job, [entry for entry in chunk if entry.kind == "record"]))
                for kind, values, *_ in chunk:
                    if kind == "record":
                        answers, note = next(replies)
                        write([*values, *(answers or [None] * len(job.names)), note or None])
                        rows, answered = rows + 1, answered + bool(answers)
                        notes[note if answers else "not answered"] += bool(note)
                        first_note = first_note or note
                    elif not is_bare:
                        write([*values, *(added if kind == "header" else [ABSENT] * len(added))])
                progress.advance(rows / table.height, f"{rows:,} of {table.height:,} rows")
            if not answered:
                raise GlassformerError(f"No row could be answered. The first: {first_note}")
        counts = "".join(f"; {count:,} {note}" for note, count in notes.items() if count)
        noted = f" See the column {added[-1]!r}." * bool(counts)
        notice(f"Answered {answered:,} of {rows:,} rows{counts}.{noted}" + f" Wrote {self.output}." * bool(self.output))

    @contextmanager
    def _writing(self, names: list[str], as_json: bool) -> Iterator["Write"]:
        from glassformer.data.table_output import as_record, as_text, writing

        if self.output:
            with writing(self.output.expanduser(), names) as write:
                yield write
        elif as_json:
            yield lambda values: print_json(as_record(names, values))
        else:
            yield lambda values: print("\t".join(printable(as_text(value)) for value in values))


with_input = arg.with_flags(Input, without=["second_column"])
with_pair_input = arg.with_flags(Input)


def _beside(own: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Names for the new columns that none of the user's has."""
    taken, names = {name.casefold() for name in own}, []
    for name in wanted:
        choices = (name, *(f"{name} {number}" for number in range(2, len(taken) + 3)))
        names.append(next(choice for choice in choices if choice.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names


def _replies(table: "TableStream", job: Job, entries: list["Entry"]) -> list[tuple[list[Any] | None, str]]:
    """Each record's answers, or None, and its note."""
    texts = [table.text(entry.row) if entry.row else None for entry in entries]
    found = iter(_answered(job, [text for text in texts if text]))
    return [
        next(found) if text else (None, entry.problem or "no text") for text, entry in zip(texts, entries, strict=True)
    ]


def _answered(job: Job, texts: list[Any]) -> list[tuple[list[Any] | None, str]]:
    """Texts that fail together are halved, until the one at fault is alone."""
    notes: dict[Any, str] = {}

    def keep_note(record: logging.LogRecord) -> bool:
        notes.update(dict.fromkeys(getattr(record, "texts", ()), getattr(record, "note", "")))
        return not hasattr(record, "note")

    log.filters.insert(0, keep_note)
    try:
        return [(answers, notes.get(text, "")) for text, answers in zip(texts, job.answer(texts), strict=True)]
    except GlassformerError as error:
        if len(texts) == 1:
            return [(None, str(error))]
    finally:
        log.removeFilter(keep_note)
    return _answered(job, texts[: len(texts) // 2]) + _answered(job, texts[len(texts) // 2 :])
