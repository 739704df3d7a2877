"""Label Studio's full export, as flat records like those of its short one."""

from typing import Any, TypeGuard

from glassformer.data.records import Dataset

# A column's name begins with one of these: it holds what the annotator was given, or what they made of it.
GIVEN, ANNOTATED = "data.", "annotations."
MARK = "annotation_id"  # a record has this column if someone annotated it, be it with nothing


def records(task: dict[str, Any], dataset: Dataset) -> list[dict[str, Any]]:
    """A record for each annotation that differs from the others. What is not from Label Studio stays as it is."""
    annotations = task.get("annotations")
    if not isinstance(task.get("data"), dict) or not _are_objects(annotations):
        return [task]
    finished = [one for one in annotations if not one.get("was_cancelled") and _are_objects(one.get("result"))]
    kept = [one for one in finished if one.get("ground_truth")] or finished
    if len(kept) < len(annotations):
        dataset.leave_out("other annotations", "annotations that were cancelled, or gave way to the ground truth")
    rest = {key: value for key, value in task.items() if key not in ("data", "annotations")}
    rest |= {GIVEN + key: value for key, value in task["data"].items()}
    distinct: dict[str, dict[str, Any]] = {}
    for annotation in kept:
        answers = _answers(annotation["result"], dataset)
        about = {f"annotation.{key}": value for key, value in annotation.items() if key not in ("id", "result")}
        distinct.setdefault(repr(sorted(answers.items())), rest | answers | about | {MARK: annotation.get("id") or 0})
    return list(distinct.values()) or [rest]


def _answers(results: list[dict[str, Any]], dataset: Dataset) -> dict[str, list[Any]]:
    """What each control of the labelling page was set to: spans, choices or texts."""
    answers: dict[str, list[Any]] = {}
    for result in results:
        kind, value = str(result.get("type")), result.get("value")
        if not isinstance(value, dict):  # such as a relation between two spans
            dataset.leave_out(ANNOTATED + kind)
            continue
        answer = value if "start" in value else value.get("text" if kind == "textarea" else kind, value)
        column = answers.setdefault(f"{ANNOTATED}{result.get('from_name', kind)}", [])
        column += answer if isinstance(answer, list) else [answer]
    return answers


def _are_objects(value: Any) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and all(isinstance(one, dict) for one in value)
