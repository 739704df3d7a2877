"""Where a model errs: its scores for each class, what it takes for what, and its surest mistakes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glassformer.data.table_output import holds_records_only, writing
from glassformer.errors import log
from glassformer.training.objectives.objective import Scores, Verdict
from glassformer.training.objectives.regression import short_number

NO_ENTITY = "(none)"


def warn_if_no_better(scores: Scores) -> None:
    if "mae" in scores and scores["mae"] >= scores["baseline"]:
        guess = f"the median score, which is off by {short_number(scores['baseline'])}"
    elif "accuracy" in scores and scores["accuracy"] <= scores["baseline"]:
        guess = f"the commonest label, which scores {scores['baseline']:.1f}"
    else:
        return
    log.warning(
        "The model does no better than giving every text %s. Check the labels and the text's column, or train for "
        "longer.",
        guess,
    )


def by_class(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """`confusion` maps a right label to the model's, and that to how often. Pairs that never occur are left out."""
    expected, given = Counter(str(one.expected) for one in verdicts), Counter(str(one.given) for one in verdicts)
    pairs = Counter((str(one.expected), str(one.given)) for one in verdicts)
    classes = {
        label: {
            "precision": 100 * pairs[label, label] / max(given[label], 1),
            "recall": 100 * pairs[label, label] / max(expected[label], 1),
            "f1": 200 * pairs[label, label] / (given[label] + expected[label]),
            "count": expected[label],
        }
        for label in sorted({*expected, *given} - {""})
    }
    confusion: dict[str, dict[str, int]] = {}
    for (right, ours), count in sorted(pairs.items()):
        confusion.setdefault(right or NO_ENTITY, {})[ours or NO_ENTITY] = count
    return {"classes": classes, "confusion": confusion}


def write_mistakes(path: Path, verdicts: Sequence[Verdict]) -> None:
    """The surest, or the farthest off, come first: those are often mistakes in the file."""
    rows = [_row(one) for one in sorted(verdicts, key=lambda one: -one.score) if one.expected != one.given]
    names = [*_row(verdicts[0])] if verdicts else ["text", "expected", "predicted", "score"]
    with writing(path, names) as write:
        if not holds_records_only(path):
            write(names)
        for row in rows:
            write([*row.values()])
    log.info("Wrote %s mistakes to %s.", f"{len(rows):,}", path)


def _row(verdict: Verdict) -> dict[str, Any]:
    record, span = verdict.record, verdict.span
    row: dict[str, Any] = {"text": record.text} | ({"second": record.second} if record.second else {})
    row |= {"entity": record.text[slice(*span)], "start": span[0], "end": span[1]} if span else {"place": record.place}
    if isinstance(verdict.given, float):
        predicted, error = (float(f"{number:.7g}") for number in (verdict.given, verdict.score))
        return row | {"expected": verdict.expected, "predicted": predicted, "error": error}
    return row | {"expected": verdict.expected, "predicted": verdict.given, "score": round(verdict.score, 4)}
