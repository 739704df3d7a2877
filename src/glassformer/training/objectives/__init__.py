"""A task is an objective: it turns records into examples, and says how well a model does on them."""

from glassformer.data.records import Problem, Task
from glassformer.training.objectives.answer import Answer
from glassformer.training.objectives.chat import Chat
from glassformer.training.objectives.classify import Classify
from glassformer.training.objectives.embed import Embed
from glassformer.training.objectives.entities import Entities
from glassformer.training.objectives.multi_label import MultiLabel
from glassformer.training.objectives.objective import Objective
from glassformer.training.objectives.prefer import Prefer
from glassformer.training.objectives.regression import Regression
from glassformer.training.objectives.text import MaskedTokens, NextToken
from glassformer.training.objectives.translate import Translate

OBJECTIVES: dict[Task, type[Objective]] = {
    "lm": NextToken,
    "mlm": MaskedTokens,
    "translate": Translate,
    "classify": Classify,
    "entities": Entities,
    "chat": Chat,
    "embed": Embed,
    "answer": Answer,
    "prefer": Prefer,
}


def objective_for(task: Task, problem: Problem) -> type[Objective]:
    return {"multi-label": MultiLabel, "regression": Regression}.get(problem, OBJECTIVES[task])
