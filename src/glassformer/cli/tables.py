"""Table in, table out: what the verbs that answer rows have in common."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from glassformer.cli import options as arg
from glassformer.cli.destination import Destination, check_destination
from glassformer.cli.output import notice
from glassformer.errors import GlassformerError, log, once_each

if TYPE_CHECKING:
    from glassformer.data.layout import Layout
    from glassformer.data.table_files import Entry, TableFile
    from glassformer.data.table_stream import TableStream

Reply = tuple[list[Any] | None, list[str]]  # a record's answers, if it has any, and its notes


class Job(NamedTuple):
    names: list[str]  # of the answer's columns
    answer: Callable[[list[Any]], list[list[Any]]]  # texts -> a value for each name, for each text
    at_once: int = 256  # rows, or fewer if they are long


@dataclass(frozen=True)
class Input:
    """The flags that say where texts come from, and where a table's answers go."""

    file: Annotated[
        Path | None,
        Option("--file", metavar="F", help="A text on each line, or any table that train reads; - is standard input."),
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
    encoding: arg.Encoding = None

    def table(self, text: str | None) -> "TableStream | None":
        """None where the input is one text, or plain lines."""
        if self.file is not None and text is not None:
            raise GlassformerError("Give TEXT or --file, not both.")
        if self.file is None:
            if self.output is not None or not self._layout.is_unsaid:
                raise GlassformerError("-o and the flags for columns are for a table. Name it with --file.")
            return None
        if self.output:
            check_destination(self.output.expanduser(), self.file.expanduser())
        elif self._file.holds_lines:
            return None

        from glassformer.data.table_output import check_fits
        from glassformer.data.table_stream import TableStream

        table = TableStream(self._file)
        if self.output and not self._file.sheet:
            check_fits(self.output, table.height + 1, table.longest)
        return table

    def texts(self, text: str | None) -> list[str]:
        """One text, or a file's lines, or the texts of a table."""
        if table := self.table(text):
            table.choose()
            texts = _texts_of(table)
            notice(table.describe())
            return texts
        return [arg.read_one(text, self.encoding)] if self.file is None else _lines_of(self._file)

    def answer(self, table: "TableStream", job: Job, as_json: bool) -> None:
        from glassformer.data.cells import first_rows
        from glassformer.progress import Progress

        if self.output and as_json:
            raise GlassformerError("Give -o or --json, not both. For JSON in a file, end its name in .jsonl.")
        job.answer([])  # a fault of the model or of an option is no row's
        added = _beside(table.names, [*job.names, "note"])
        destination = Destination(table, added, self.output and self.output.expanduser(), as_json)
        notice(table.describe())
        counts, rows, answered, entries = Counter[str](), 0, 0, destination.entries()
        first_note = ""
        with destination.writing() as write, Progress() as progress, once_each():
            while chunk := first_rows(entries, lambda entry: len(str(entry.values)), most=job.at_once, least=1):
                replies = iter(_replies(table, job, [entry for entry in chunk if entry.kind == "record"]))
                for entry in chunk:
                    if entry.kind != "record":
                        write(entry, added if entry.kind == "header" else [None] * len(added))
                        continue
                    answers, notes = destination.fitted(*next(replies))
                    write(entry, [*(answers or [None] * len(job.names)), "; ".join(notes) or None])
                    rows, answered = rows + 1, answered + bool(answers)
                    counts.update(notes if answers else ["not answered"])
                    first_note = first_note or "; ".join(notes)
                progress.advance(rows / table.height, f"{rows:,} of {table.height:,} rows")
            if not answered:
                raise GlassformerError(f"No row could be answered. The first: {first_note or 'it is hidden'}")
        counted = "".join(f"; {count:,} {note}" for note, count in counts.most_common(10))
        noted = f" See the column {added[-1]!r}." * bool(counts)
        notice(
            f"Answered {answered:,} of {rows:,} rows{counted}.{noted}" + f" Wrote {self.output}." * bool(self.output)
        )

    @property
    def _layout(self) -> "Layout":
        from glassformer.data.layout import Layout

        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return Layout(**{name: value for name, value in given.items() if name not in ("file", "output")})

    @cached_property
    def _file(self) -> "TableFile":
        """It is opened once, since standard input can be read only once."""
        from glassformer.data.records import Dataset
        from glassformer.data.table_files import TableFile

        assert self.file is not None
        text = arg.standard_input(self.encoding) if str(self.file) == "-" else None
        return TableFile(Dataset(text.path if text else self.file.expanduser()), self._layout, text)


with_texts = arg.with_flags(Input, without=["output", "second_column"])
with_input = arg.with_flags(Input, without=["second_column"])
with_pair_input = arg.with_flags(Input)


def _lines_of(file: "TableFile") -> list[str]:
    """One text for each line that is not blank."""
    from glassformer.data.text_files import Line

    assert file.text is not None
    lines: list[str] = []
    for number, content in enumerate(file.text.read().split("\n"), start=1):
        if line := Line(content.strip()):
            line.place, line.number = f"line {number} of {file.dataset.path}", number
            lines.append(line)
    if not lines:
        raise GlassformerError(f"{file.dataset.path} holds no text. Put one text on each line.")
    return lines


def _texts_of(table: "TableStream") -> list[str]:
    """For a verb that writes no table."""
    from glassformer.data.text_files import Line

    texts: list[str] = []
    for entry in table.file.entries():
        if entry.row and (text := Line(table.text(entry.row))):
            text.place = f"{entry.place} of {table.dataset.path}"
            texts.append(text)
        elif entry.kind == "record":
            table.dataset.skip(entry.problem or "no text", entry.place)
    return texts


def _beside(own: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Names for the new columns that none of the user's has."""
    taken, names = {name.casefold() for name in own}, []
    for name in wanted:
        choices = (name, *(f"{name} {number}" for number in range(2, len(taken) + 3)))
        names.append(next(choice for choice in choices if choice.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names


def _replies(table: "TableStream", job: Job, entries: list["Entry"]) -> list[Reply]:
    texts = [table.text(entry.row) if entry.row else None for entry in entries]
    found = iter(_answered(job, [text for text in texts if text]))
    return [
        next(found) if text else (None, [entry.problem or "no text"])
        for text, entry in zip(texts, entries, strict=True)
    ]


def _answered(job: Job, texts: list[Any]) -> list[Reply]:
    """Texts that fail together are halved, until the one at fault is alone."""
    notes: dict[Any, list[str]] = defaultdict(list)

    def keep_note(record: logging.LogRecord) -> bool:
        if (note := getattr(record, "note", None)) is None:
            return True
        for text in getattr(record, "texts", ()):
            if note not in notes[text]:
                notes[text].append(note)
        return False

    log.filters.insert(0, keep_note)
    try:
        return [(answers, notes[text]) for text, answers in zip(texts, job.answer(texts), strict=True)]
    except GlassformerError as error:
        if len(texts) == 1:
            return [(None, [str(error)])]
    finally:
        log.removeFilter(keep_note)
    return _answered(job, texts[: len(texts) // 2]) + _answered(job, texts[len(texts) // 2 :])
