"""Scoring a classifier on a file whose labels are 0, 1, ... where the model's are names."""

from collections import Counter
from dataclasses import replace
from typing import NoReturn

from glassformer.data.records import Record, label_key
from glassformer.errors import GlassformerError, log
from glassformer.model import Model
from glassformer.training.objectives.classify import Classify
from glassformer.training.objectives.objective import Scores, Verdict


def judge(objective: Classify, model: Model, records: list[Record], may_guess: bool) -> tuple[Scores, list[Verdict]]:
    """The guess is that the numbers follow the model's order. It is taken only if the answers bear it out."""
    names, given = model.plan.head.labels, {label_key(record.answer) for record in records}
    are_numbers = all(label.removeprefix("-").isdecimal() for label in given)
    if not may_guess or not are_numbers or any(label_key(name).removeprefix("-").isdecimal() for name in names):
        return objective.judge(model, records)

    guess = {str(number): name for number, name in enumerate(names)}
    if given != guess.keys():
        numbers = sorted(given, key=int)
        cause = f"The file has {len(given)} labels ({', '.join(numbers[:12])}), and the model has {len(names)}"
        _refuse(f"{cause} ({', '.join(names[:12])}).", dict.fromkeys(numbers, "LABEL"))
    named = [replace(record, answer=guess[label_key(record.answer)]) for record in records]
    found, verdicts = objective.judge(model, named)

    usual: dict[str, str] = {}  # each number's commonest answer
    for (label, answer), _ in Counter((str(one.expected), str(one.given)) for one in verdicts).most_common():
        usual.setdefault(str(names.index(label)), answer)
    is_other_order = usual != guess and len(set(usual.values())) == len(names)
    if is_other_order or found["accuracy"] < 100 / len(names):
        verdict = "fits worse than another order" if found["accuracy"] >= 100 / len(names) else "is worse than chance"
        cause = f"With {_flag(guess)}, the accuracy is {found['accuracy']:.1f}, which {verdict}."
        _refuse(cause, {number: usual[number] for number in guess} if is_other_order else guess)
    log.warning("The labels are taken to mean %s. If they do not, give --label-map.", _flag(guess))
    return found, verdicts


def _refuse(cause: str, example: dict[str, str]) -> NoReturn:
    raise GlassformerError(f"{cause} Say what each number means, as in --label-map {_flag(example)}")


def _flag(label_map: dict[str, str]) -> str:
    return ",".join(f"{number}={name}" for number, name in list(label_map.items())[:12])
