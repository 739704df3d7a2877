"""What a finished run leaves beside its model: metrics, a loss curve and a model card."""

import json
import re
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from glassformer.checkpoints.files import json_bytes
from glassformer.training.objectives.objective import Scores
from glassformer.training.run.folder import CARD, CURVE, METRICS, RunFolder, State, fingerprint

METRICS_FORMAT = 1

_USES = {
    "lm": 'generate "TEXT"',
    "mlm": 'fill "TEXT with a [MASK]"',
    "translate": 'translate "TEXT"',
    "classify": 'classify "TEXT"',
    "entities": 'entities "TEXT"',
    "chat": "chat",
    "prefer": "chat",
    "embed": 'search "QUERY" --file F',
    "answer": 'answer "QUESTION" --file F',
}
_SETTINGS = ("seed", "length", "batch_tokens", "frozen_layers", "optimiser", "learning_rate", "weight_decay", "dropout")
_SHAPE = ("encoder_layers", "decoder_layers", "width", "heads", "positions", "context", "vocabulary", "labels")


def usage(task: str, folder: object) -> str:
    return f"glassformer {_USES[task]} -m {folder}"


def write_report(
    folder: RunFolder, state: State, data: dict[str, Any], machine: dict[str, Any], scores: Scores
) -> None:
    tally, spec = state.tally, state.checkpoint.spec
    assert tally.best is not None
    metrics = {
        "format_version": METRICS_FORMAT,
        "run": fingerprint(state.identity),
        "task": state.recipe.task,
        "from": state.identity.get("from_model"),
        "parameters": state.checkpoint.plan.parameters,
        "active_parameters": state.checkpoint.plan.active_parameters,
        "scores": scores,
        "best_step": tally.best["step"],
        "steps": tally.step,
        "seconds": round(tally.seconds, 2),
        "tokens": tally.tokens,
        "tokens_per_second": round(tally.tokens / tally.seconds, 1),
        "padding": round(1 - tally.tokens / tally.padded_tokens, 4),
        "data": data,
        "machine": machine,
        "settings": asdict(state.recipe),
        "spec": asdict(spec) | {"dropout": state.recipe.dropout},
        "expert_load": {layer: [round(one, 3) for one in load] for layer, load in tally.load.items()},
        "validation": tally.checks,
        "losses": tally.losses,
    }
    with folder.writing(CURVE) as path:
        _draw_curve(metrics, path)
    with folder.writing(CARD) as path:
        path.write_text(_card(metrics, state.checkpoint.family.name, state.checkpoint.plan.kind), encoding="utf-8")
    with folder.writing(METRICS) as path:
        path.write_bytes(json_bytes(metrics))


def _draw_curve(metrics: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, checks = figure.subplots(), metrics["validation"]
    smoothed = ", with label smoothing" * bool(metrics["settings"]["label_smoothing"])
    axes.plot(*zip(*metrics["losses"], strict=True), linewidth=1, label=f"training{smoothed}")
    axes.plot([one["step"] for one in checks], [one["loss"] for one in checks], "o-", label="validation")
    axes.axvline(metrics["best_step"], color="grey", linestyle=":", label="the model that was kept")
    unit = "" if metrics["settings"]["problem"] == "regression" else " (nats)"
    axes.set(xlabel="step", ylabel=f"loss{unit}", title=f"{metrics['task']}, {metrics['parameters']:,} parameters")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=120)


def _card(metrics: dict[str, Any], family: str, kind: str) -> str:
    data = metrics["data"]
    origin = f"fine-tuned from {_code(metrics['from'])}" if metrics["from"] else "trained from scratch"
    origin += f" with LoRA of rank {metrics['settings']['lora']}" * bool(metrics["settings"]["lora"])
    scored_on = (
        "data that it was not trained on. That data also chose the best step, so use a test file for a final figure"
        if data["validation"]["unseen"]
        else "its own training data, for there was too little to hold any out"
    )
    run = {name: metrics[name] for name in ("steps", "best_step", "seconds", "tokens", "tokens_per_second")}
    parts = [
        f"# A model for `{metrics['task']}`",
        f"This {kind} has {metrics['parameters']:,} parameters, in the {family} layout. "
        f"It was {origin} by Glassformer {version('glassformer')}.",
        f"```sh\n{usage(metrics['task'], 'FOLDER')}\n```",
        f"## Scores\n\nMeasured on {scored_on}.",
        _table({name: round(value, 3) for name, value in metrics["scores"].items()}),
        f"![The loss curve]({CURVE})",
        *_load_section(metrics),
        f"## Data\n\n{_table(data)}",
        f"## Run\n\n{_table(run | metrics['machine'])}",
        f"## Settings\n\n{_table({name: metrics['settings'][name] for name in _SETTINGS})}",
        f"## Shape\n\n{_table({name: metrics['spec'][name] or None for name in _SHAPE})}",
        f"{METRICS} has the rest.",
    ]
    return "\n\n".join(parts) + "\n"


def _load_section(metrics: dict[str, Any]) -> list[str]:
    if not metrics["expert_load"]:
        return []
    return [
        "## The experts' load",
        f"A token uses {metrics['active_parameters']:,} of the parameters. Below are the tokens that each expert took "
        f"in the last few steps, as a multiple of an even share, with `--balance {metrics['settings']['balance']:g}`.",
        _table(metrics["expert_load"]),
    ]


def _table(facts: dict[str, Any]) -> str:
    stated = {name: value for name, value in facts.items() if value not in (None, (), {})}
    rows = [f"| {name} | {_code(value)} |" for name, value in stated.items()]
    return "\n".join(["| | |", "| --- | --- |", *rows])


def _code(value: object) -> str:
    """File names and labels are the user's text: in a code span, nothing in them is markup."""
    text = json.dumps(value, ensure_ascii=False)
    return "`" + re.sub("[`|<]", lambda match: f"\\u{ord(match[0]):04x}", text) + "`"
