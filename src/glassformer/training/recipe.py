"""The settings of a run, worked out from the size of the data and the time allowed."""

import math
from dataclasses import dataclass

from glassformer.data.records import CORPUS_TASKS, LABEL_TASKS, Problem, Task
from glassformer.plan import Plan
from glassformer.tasks.questions import USUAL_WINDOW
from glassformer.training.options import Options

MINUTES_FROM_SCRATCH, MINUTES_FINE_TUNING = 5, 25  # where the user sets no limit
FREEZING_TASKS = (*LABEL_TASKS, "embed", "answer")
USUAL_BETA = 0.1
USUAL_LENGTH = 1024  # the most tokens that a checkpoint reads at once, unless the user says otherwise

# A run against the clock ends early after so many passes: more would only learn the data by heart.
_MOST_EPOCHS: dict[Task, int] = {"lm": 20, "mlm": 200, "translate": 40, "classify": 6, "entities": 15, "chat": 20}
_MOST_EPOCHS |= {"embed": 10, "answer": 10}
_MOST_EPOCHS_FINE_TUNING = 3
_FEWEST_STEPS = 200  # but a small file gets these at least
_LARGE_MODEL = 20_000_000  # weights
_LABELS_FOR_FULL_RATE = 32  # in a batch. Fewer make a noisier step, which should be shorter


@dataclass(frozen=True, kw_only=True)
class Recipe:
    task: Task
    seed: int
    fine_tuning: bool
    # The run ends at whichever comes first. `least_steps` holds against `epochs` only.
    seconds: float | None
    steps: int | None
    epochs: float | None
    least_steps: int

    each_line: bool  # of a corpus is a text of its own
    length: int  # the most tokens that a stack reads
    batch_tokens: int
    frozen_layers: int  # the lowest blocks, which stay as they are, and so do the embeddings below them
    optimiser: str
    learning_rate: float
    momentum: float
    warm_up_steps: int
    decay_share: float  # the last part of the run, in which the rate falls to 0
    weight_decay: float
    dropout: float
    label_smoothing: float
    balance: float = 0.0  # how hard the experts' load is evened out; 1 is usual
    lora: int = 0  # the rank, or 0 where the weights themselves learn
    problem: Problem = "single-label"  # for classify

    checks: int  # validations
    valid_characters: int  # the most that one reads

    # For prefer.
    beta: float = 0.0  # the greater, the nearer the model stays to its reference
    reference: str = ""
    reference_fingerprint: str = ""
    train_tokens: int = 0  # the most to take the reference's margins of, or 0 for all

    def most_steps(self, steps_per_epoch: int) -> int | None:
        return self.steps or (max(math.ceil(self.epochs * steps_per_epoch), self.least_steps) if self.epochs else None)

    def schedule(self, step: int, progress: float) -> float:
        """The learning-rate scheduler: the share of the peak rate rises, holds, and falls in a straight line."""
        return min((step + 1) / (self.warm_up_steps + 1), 1.0, (1 - progress) / self.decay_share)


@dataclass(frozen=True)
class Budget:
    task: Task
    options: Options
    data_tokens: float  # an estimate
    operations_a_second: float  # in large matmuls, all processes together
    tokens_a_text: float = 1.0

    @property
    def fine_tuning(self) -> bool:
        return self.options.from_model is not None

    @property
    def seconds(self) -> float | None:
        if self.options.steps or self.options.epochs:
            return None
        return 60 * (self.options.minutes or (MINUTES_FINE_TUNING if self.fine_tuning else MINUTES_FROM_SCRATCH))

    @property
    def epochs(self) -> float | None:
        if self.seconds is None:
            return self.options.epochs
        return _MOST_EPOCHS_FINE_TUNING if self.fine_tuning else _MOST_EPOCHS[self.task]

    @property
    def least_steps(self) -> int:
        return 0 if self.seconds is None else _FEWEST_STEPS

    def frozen_layers(self, plan: Plan) -> int:
        """With no time for one pass, more texts teach more than more layers do."""
        if self.options.freeze is not None:
            return self.options.freeze
        may_freeze = (
            self.fine_tuning and not self.options.lora and self.task in FREEZING_TASKS and len(plan.stacks) == 1
        )
        share = 2 if self.task == "classify" else 4  # the others lean on the lower layers, which know the words
        return plan.layers // share if may_freeze and self._tokens_in_time(plan, 0) < self.data_tokens else 0

    def tokens(self, plan: Plan) -> float:
        """About how many a model of this shape will train on."""
        if self.options.steps:
            return self.options.steps * self.batch_tokens(plan)
        wanted = max((self.epochs or 0) * self.data_tokens, 256 * self.least_steps)
        return min(wanted, self._tokens_in_time(plan, self.frozen_layers(plan)))

    def _tokens_in_time(self, plan: Plan, frozen_layers: int) -> float:
        if self.seconds is None:
            return math.inf
        backwards = 2 if self.options.lora else 4  # a frozen weight needs no gradient
        operations_a_weight = 2 + backwards * (1 - frozen_layers / plan.layers)
        efficiency = 0.8 * plan.width / (plan.width + 384)  # a narrow model spends its time between matmuls
        return self.seconds * self.operations_a_second * efficiency / (operations_a_weight * _weights_a_token(plan))

    def batch_tokens(self, plan: Plan) -> int:
        """A long run gains from large batches; a short one needs steps."""
        if self.options.batch_tokens:
            return self.options.batch_tokens
        wanted = min(self.data_tokens / 8, 2048) if self.options.steps else 1.35 * math.sqrt(self.tokens(plan))
        return max(round(wanted / 256), 1) * 256


def write_recipe(
    budget: Budget, plan: Plan, *, weight_size: float, label_smoothing: float, characters_a_token: float
) -> Recipe:
    """`weight_size` is the typical size of a number in a checkpoint's matrices."""
    options, fine_tuning = budget.options, budget.fine_tuning
    tokens, batch_tokens = budget.tokens(plan), budget.batch_tokens(plan)
    steps, is_post_norm = tokens / batch_tokens, plan.last_stack.blocks[0].norm_place == "post"
    optimiser = options.optimiser or ("adamw" if fine_tuning else "muon")
    if fine_tuning:  # 5e-5 for BERT, and 1e-3 for T5, whose weights are twenty times as large
        rate = min(1.25e-3 * weight_size, 1e-3)
        # A small model has little to forget and much to learn, so its rate nears that of training from scratch.
        rate = min(rate * max(_LARGE_MODEL / plan.parameters, 1) ** 0.7, 5e-3) * (20 if optimiser == "muon" else 1)
        if options.lora:  # thin factors take longer steps than a whole matrix does
            rate = min(rate * 10 * math.sqrt(16 / options.lora), 1e-2)
        rate /= 10 if budget.task == "prefer" else 1  # it soon drives down both replies
        if budget.task in ("classify", "embed", "prefer"):
            rate *= math.sqrt(min(batch_tokens / budget.tokens_a_text / _LABELS_FOR_FULL_RATE, 1))
        elif budget.task == "entities" and budget.frozen_layers(plan):  # fewer layers have all the learning to do
            rate *= 2
    else:
        rate = (0.036 if optimiser == "muon" else 0.0036) * math.sqrt(96 / plan.width) * min(1, (300 / steps) ** 0.35)
        rate /= 2 if is_post_norm else 1
    checks = 10 if tokens > 3e6 else 4 if tokens > 1e6 else 2
    return Recipe(
        task=budget.task,
        seed=options.seed or 0,
        fine_tuning=fine_tuning,
        seconds=budget.seconds,
        steps=options.steps,
        epochs=budget.epochs,
        least_steps=budget.least_steps,
        each_line=bool(options.each_line),
        length=options.length or min(plan.context, _usual_length(budget, plan, batch_tokens)),
        batch_tokens=batch_tokens,
        frozen_layers=budget.frozen_layers(plan),
        optimiser=optimiser,
        learning_rate=options.learning_rate or float(f"{rate:.2g}"),
        momentum=0.85 if steps < 1000 else 0.95,
        warm_up_steps=int(min(steps * (0.06 if fine_tuning or is_post_norm else 0.02), 500)),
        decay_share=0.9 if fine_tuning else 0.6,
        weight_decay=(0.01 if fine_tuning else 0.05) if options.weight_decay is None else options.weight_decay,
        dropout=plan.last_stack.dropout,
        label_smoothing=label_smoothing,
        # A trained router has its reasons, and narrow data rightly uses some experts more than others.
        balance=float(bool(plan.mixtures) and not fine_tuning) if options.balance is None else options.balance,
        lora=options.lora or 0,
        beta=(options.beta or USUAL_BETA) if budget.task == "prefer" else 0.0,
        train_tokens=int(1.5 * tokens) if budget.task == "prefer" and not options.epochs else 0,
        checks=checks,
        # Reading costs a third of learning, so all checks together add about a tenth to the time.
        valid_characters=int(max(0.3 * tokens / checks, 2e4) * characters_a_token),
    )


def dropout_for(budget: Budget, plan: Plan) -> float:
    """A new model needs the more, the more often it will see its data. Hidden tokens are noise enough."""
    repeats = budget.tokens(plan) / budget.data_tokens / (8 if budget.task == "mlm" else 1)
    return round(min(max(0.08 * math.log2(repeats / 5), 0.0), 0.25), 2)


def _usual_length(budget: Budget, plan: Plan, batch_tokens: int) -> int:
    if not budget.fine_tuning:
        return plan.context
    if budget.task in CORPUS_TASKS:
        return min(max(batch_tokens // 2, 128), USUAL_LENGTH)
    passes = budget.tokens(plan) / budget.data_tokens
    if budget.task == "classify" and budget.seconds is not None and passes < 2:  # more texts beat whole ones
        return 128 if passes < 1 else 256
    if budget.task == "answer":  # and more questions beat wide windows
        return 256 if budget.seconds is not None and passes < 2 else USUAL_WINDOW
    return USUAL_LENGTH


def _weights_a_token(plan: Plan) -> float:
    """Those that it is multiplied by. In an encoder-decoder, each token passes about half."""
    head = plan.head.outputs * plan.width * (0.15 if plan.head.kind == "masked-token" else 1)
    return (plan.active_block_weights + head) / len(plan.stacks)
