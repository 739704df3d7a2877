"""Writing users' files, and looking at what is read from them."""

import csv
import io
import json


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
