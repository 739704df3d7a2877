"""`evaluate`: how well a model does on a file."""

import math
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from glassformer.data.datasets import holds_conversations, holds_preferences, read_alike
from glassformer.data.layout import Layout
from glassformer.data.problems import settled
from glassformer.data.records import CHAT_TASKS, LABEL_TASKS, TASKS, Dataset, Record, Task
from glassformer.data.table_output import check_output
from glassformer.errors import GlassformerError, check_choice, check_count, check_names, log
from glassformer.model import Model, load
from glassformer.progress import Progress
from glassformer.tasks.inputs import describe, require_template
from glassformer.tasks.labels import problem_of
from glassformer.training import analysis, label_numbers
from glassformer.training.objectives import OBJECTIVES, objective_for
from glassformer.training.objectives.classify import Classify
from glassformer.training.objectives.prefer import Prefer, load_reference
from glassformer.training.options import File, as_path, check_task_options
from glassformer.training.recipe import USUAL_LENGTH
from glassformer.training.run.folder import RunFolder


def evaluate(
    model: Model | File,
    file: File,
    *,
    task: Task | None = None,
    beams: int | None = None,
    length: int | None = None,
    each_line: bool | None = None,
    thinking: bool | None = None,
    target_file: File | None = None,
    output: File | None = None,
    reference: File | None = None,
    **layout: Any,
) -> dict[str, Any]:
    """`records`, `skipped` and `loss` and, by task, `bleu` and `chrf`, `accuracy`, `f1`, `mae`, `spearman` or `recall`.

    For labels and entities, also `classes` and `confusion`. The mistakes go to the table `output`, the surest first.
    The task follows from the model. `length` is the most tokens read at once. `each_line` and `thinking`, left out, are
    as the model was trained. The other options say how the file is laid out, as for `train`.
    For preferences, `preferred` is measured from `reference`, which is the model that training began with if left out.
    """
    model, path = model if isinstance(model, Model) else load(model), Path(file).expanduser()
    check_names(layout, [field.name for field in fields(Layout)])
    settings = (metrics := RunFolder(model.checkpoint.folder).metrics()).get("settings", {})
    may_prefer = task is None and (reference or settings.get("reference"))
    task = "prefer" if may_prefer and holds_preferences(path, Layout(**layout)) else task
    task = _task_for(model, path, task, layout.get("encoding"))
    if length is not None:
        check_count("length", length, least=4, most=model.plan.context)
    if beams is not None and task != "translate":
        raise GlassformerError(f"Only translate has beams, and this is {task}. Leave them out.")
    if reference is not None and task != "prefer":
        raise GlassformerError(f"Only prefer has a reference, and this is {task}. Leave it out.")
    check_task_options(task, each_line, thinking)
    if (mistakes := as_path(output)) is not None:
        if task not in (*LABEL_TASKS, "answer"):
            raise GlassformerError(
                f"Only classify, entities and answer list their mistakes, and this is {task}. Leave out -o."
            )
        check_output(mistakes, path)
    each_line = settings.get("each_line", False) if each_line is None else each_line
    dataset = read_alike(task, path, Layout(**layout), metrics.get("data", {}), as_path(target_file))
    if task == "classify":
        dataset = settled(dataset, problem_of(model.checkpoint), model.plan.head.labels)
    log.info("%s", dataset.describe())
    checkpoint = model.checkpoint.with_thinking(thinking)
    kind = objective_for(task, dataset.problem)
    objective = kind(checkpoint, length or min(kind.usual_length(checkpoint), USUAL_LENGTH), each_line)
    if isinstance(objective, Prefer):
        objective.beta = settings.get("beta") or objective.beta
        trial = Prefer(checkpoint, objective.length)  # its notes do not count
        objective.reference = trial.margins(_reference(model, reference, settings), dataset.records)
    if isinstance(objective, Classify) and dataset.problem == "single-label":
        scores, verdicts = label_numbers.judge(
            objective, model, list(dataset.records), may_guess=not layout.get("label_map")
        )
    else:
        scores, verdicts = objective.judge(model, _with_progress(dataset))
    objective.log_notes()
    if not all(map(math.isfinite, scores.values())):
        raise GlassformerError("The model's loss is NaN or infinite. Check that its weights are sound.")
    scores |= objective.slow_scores(model, dataset.records, beams)
    analysis.warn_if_no_better(scores)
    if mistakes:
        analysis.write_mistakes(mistakes, verdicts)
    by_class = analysis.by_class(verdicts) if task in LABEL_TASKS and dataset.problem != "regression" else {}
    return {"task": task, "records": dataset.count, "skipped": dataset.skipped_count, **scores, **by_class}


def _with_progress(dataset: Dataset) -> Iterator[Record]:
    with Progress() as progress:
        done = 0
        for record in dataset.records:
            yield record
            done += record.characters
            progress.advance(min(done / dataset.characters, 1), "scored")


def _reference(model: Model, given: File | None, settings: dict[str, Any]) -> Model:
    if not (name := given or settings.get("reference")):
        raise GlassformerError("Preferences are measured from the model that training began with. Give --reference.")
    options: dict[str, Any] = {"precision": model.precision, "device": model.runtime.device}
    reference = (
        load(given, **options) if given else load_reference(str(name), settings["reference_fingerprint"], **options)
    )
    if reference.plan.head.outputs != model.plan.head.outputs:
        raise GlassformerError(f"{name} has other tokens than {model.name}. Name another model with --reference.")
    return reference


def _task_for(model: Model, path: Path, asked: Task | None, encoding: str | None) -> Task:
    plan = model.plan
    possible = [task for task, one in OBJECTIVES.items() if one.head == plan.head.kind and plan.kind in one.kinds]
    if not possible:
        raise GlassformerError(
            f"This model is {describe(plan)}, so it has nothing to score. Train it for a task first."
        )
    if asked is None:
        may_chat = "chat" in possible and model.checkpoint.tokenizers.chat_template
        return "chat" if may_chat and holds_conversations(path, encoding) else possible[0]
    check_choice("The task", asked, TASKS)
    if asked not in possible and (asked, plan.kind) != ("embed", "encoder"):
        raise GlassformerError(f"This model is {describe(plan)}, so it cannot do {asked}. It can do {possible[0]}.")
    if asked in CHAT_TASKS:
        require_template(model.checkpoint)
    return asked
