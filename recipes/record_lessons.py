"""Record what the lessons show of large models, of the experiments and of a training run."""

import argparse
import json
from pathlib import Path
from typing import Any

import glassformer as gf
from glassformer.checkpoints.hub import BUILTIN_NAMES
from glassformer.experiments import NAMES
from glassformer.lessons import RECORDED, TEXTS
from glassformer.lessons.course import asks_of, practice_text, record, recordings
from glassformer.lessons.live_training import learn
from glassformer.lessons.markdown import read_lessons

STARTS = {"from BERT": "reviews", "from nothing": "reviews-from-scratch"}


def models(runs: Path) -> Any:
    """The built-in ones need no recording. A name with no slash is a folder in `runs`. What is recorded stays."""
    asks = [ask for ask in asks_of(read_lessons(TEXTS)) if ask.model not in BUILTIN_NAMES]
    made = {ask: {"ask": ask.model_dump(), "result": result} for ask, result in recordings().items()}
    new = [ask for ask in asks if ask not in made]
    made |= zip(new, record(new, lambda name: gf.load(name if "/" in name else runs / name)), strict=True)
    return [made[ask] for ask in asks]


def experiments(runs: Path) -> Any:
    results = {name: json.loads((runs / f"experiment-{name}.json").read_bytes()) for name in NAMES}
    metrics = {side: json.loads((runs / name / "metrics.json").read_bytes()) for side, name in STARTS.items()}
    wrong = {side: 100 - one["scores"]["accuracy"] for side, one in metrics.items()}
    sides = {side: [dict.fromkeys(("mean", "low", "high"), share)] for side, share in wrong.items()}
    results["pretraining"] = {
        "sides": {side: {key: one[key] for key in ("parameters", "seconds")} for side, one in metrics.items()},
        "measures": [{"name": "Wrong on validation (%)", "sides": sides, "style": ".1f", "points": [], "chance": 50}],
        "samples": {},
        "machine": metrics["from BERT"]["machine"],
    }
    results["translation"]["samples"] = {}  # they quote the data
    return results


def learning(_: Path) -> Any:
    return {language: [*learn(practice_text(some))] for language, some in read_lessons(TEXTS).items()}


def main() -> None:
    parts = {part.__name__: part for part in (models, experiments, learning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runs", type=Path, help="holds reviews/, reviews-from-scratch/, ner/, answers/ and experiment-*.json"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        content = json.dumps(parts[name](arguments.runs), ensure_ascii=False, separators=(",", ":"))
        (RECORDED / f"{name}.json").write_text(content + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
