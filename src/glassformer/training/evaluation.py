"""`evaluate`: how well a model does on a file."""

import math
from dataclasses import fields
from pathlib import Path
from typing import Any

from glassformer.data.datasets import holds_conversations, read_alike
from glassformer.data.layout import Layout
from glassformer.data.records import TASKS, Task
from glassformer.errors import GlassformerError, check_choice, check_count, check_names, log
from glassformer.model import Model, load
from glassformer.tasks.inputs import describe, require_template
from glassformer.training import label_numbers
from glassformer.training.objectives import OBJECTIVES
from glassformer.training.objectives.classify import Classify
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
    **layout: Any,
) -> dict[str, Any]:
    """`records`, `skipped` and `loss` and, by task, `bleu` and `chrf`, `accuracy`, or `f1`.

    The task follows from the model. `length` is the most tokens read at once. `each_line` and `thinking`, left out, are
    as the model was trained. The other options say how the file is laid out, as for `train`.
    """
    model, path = model if isinstance(model, Model) else load(model), Path(file).expanduser()
    task = _task_for(model, path, task)
    if length is not None:
        check_count("length", length, least=4, most=model.plan.context)
    if beams is not None and task != "translate":
        raise GlassformerError(f"Only translate has beams, and this is {task}. Leave them out.")
    check_task_options(task, each_line, thinking)
    metrics = RunFolder(model.checkpoint.folder).metrics()
    each_line = metrics.get("settings", {}).get("each_line", False) if each_line is None else each_line
    check_names(layout, [field.name for field in fields(Layout)])
    dataset = read_alike(task, path, Layout(**layout), metrics.get("data", {}), as_path(target_file))
    log.info("%s", dataset.describe())
    checkpoint = model.checkpoint.with_thinking(thinking)
    objective = OBJECTIVES[task](checkpoint, length or min(model.plan.context, USUAL_LENGTH), each_line)
    if isinstance(objective, Classify):
        scores = label_numbers.scores(objective, model, list(dataset.records), may_guess=not layout.get("label_map"))
    else:
        scores = objective.scores(model, dataset.records)
    objective.log_notes()
    if not all(map(math.isfinite, scores.values())):
        raise GlassformerError("The model's loss is NaN or infinite. Check that its weights are sound.")
    scores |= objective.slow_scores(model, dataset.records, beams)
    return {"task": task, "records": dataset.count, "skipped": dataset.skipped_count, **scores}


def _task_for(model: Model, path: Path, asked: Task | None) -> Task:
    plan = model.plan
    possible = [task for task, one in OBJECTIVES.items() if one.head == plan.head.kind and plan.kind in one.kinds]
    if not possible:
        raise GlassformerError(
            f"This model is {describe(plan)}, so it has nothing to score. Train it for a task first."
        )
    if asked is None:
        chats = "chat" in possible and model.checkpoint.tokenizers.chat_template and holds_conversations(path)
        return "chat" if chats else possible[0]
    check_choice("The task", asked, TASKS)
    if asked not in possible:
        raise GlassformerError(f"This model is {describe(plan)}, so it cannot do {asked}. It can do {possible[0]}.")
    if asked == "chat":
        require_template(model.checkpoint)
    return asked
