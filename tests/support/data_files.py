"""Writing users' files, and looking at what is read from them."""

import csv
import io
import json

import openpyxl


def delimited(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def json_lines(rows):
    return "\n".join(map(json.dumps, rows))


def pairs(dataset):
    return [(record.text, record.answer) for record in dataset.records]


def entities(dataset):
    return [[(record.text[start:end], kind) for start, end, kind in record.spans] for record in dataset.records]


def rows_of(path):
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file) if path.suffix == ".csv" else map(json.loads, file))
