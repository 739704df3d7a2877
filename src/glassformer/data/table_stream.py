"""A table whose rows are to be answered: the columns that the model reads, and the rows as they go back out."""

from collections.abc import Iterator

from glassformer.data.cells import Row, by_name, check_shape
from glassformer.data.columns import choose_columns
from glassformer.data.datasets import naming
from glassformer.data.labels import pair_or_text
from glassformer.data.names import NAMES
from glassformer.data.table_files import ABSENT, Entry, TableFile
from glassformer.errors import GlassformerError
from glassformer.text.pairs import Pair


class TableStream:
    """Making one reads the file through once, so that a fault in it shows before any work is done."""

    def __init__(self, file: TableFile) -> None:
        self.file, self.dataset, self._columns = file, file.dataset, dict[str, int]()
        self.height = self.width = self.longest = 0
        with naming(self.dataset.path):
            if not file.sample.rows:
                raise GlassformerError("The file has no rows to answer. Give one with a record in each row.")
            for entry in file.entries():
                self.height, self.width = self.height + 1, max(self.width, len(entry.values))
                self.longest = max(self.longest, *(len(str(value)) for value in entry.values), 0)
            check_shape(1, self.width, "The table")

    def choose(self, *, pair: bool = False, source: bool = False) -> None:
        """The text's column; for a `pair`, perhaps a second one. A `source` may be named as for translate."""
        table, wanted = self.file.sample, self.file.layout.wanted
        if source and not wanted and (named := table.named(NAMES["source"][0].split())):
            is_doubtful = table.named(["text"]) and not table.named(NAMES["target"][0].split())  # it may be an origin
            wanted = wanted if is_doubtful else {"text": named[0]}
        with naming(self.dataset.path):
            self._columns = choose_columns(table, "lm", pair_or_text(table, wanted, True) if pair else wanted)
        self.dataset.columns = {role: table.column(number) for role, number in self._columns.items()}

    def describe(self) -> str:
        lines = [f"{self.dataset.path}: {self.dataset.layout}"]
        lines += [f"{role}: {column}" for role, column in self.dataset.columns.items()]
        return "\n  ".join([*lines, *self.dataset.remarks, *self.dataset.losses()])

    def some_texts(self) -> list[str]:
        """Enough to tell their language."""
        return [text[:1000] for text in self.file.sample.values(self._columns["text"])]

    @property
    def names(self) -> list[str]:
        """A different one for each value."""
        given = [*self.file.keys] or self.file.sample.names
        unnamed = {number: role for role, number in self._columns.items()}
        names = ((given[at:][:1] or [""])[0] or unnamed.get(at, f"column {at}") for at in range(self.width))
        return [*by_name((name, None) for name in names)]

    def entries(self) -> Iterator[Entry]:
        """Each has a value for each name. A table with no header gets one, which has no place."""
        if self.file.sample.header is None:
            yield Entry("header", "", self.names)
        for entry in self.file.entries():
            yield entry._replace(values=[*entry.values, *[ABSENT] * (self.width - len(entry.values))])

    def text(self, row: Row) -> str | Pair:
        cells = [self.file.sample.cell(row, column) for column in self._columns.values()]
        return Pair(*cells) if len(cells) == 2 else cells[0]
