"""Put a trained model or adapter into the package, with its weights rounded to fp16 so that they take half the room."""

import argparse
import json
import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file

from glassformer.checkpoints import files
from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES


def pack(trained: Path, packed: Path) -> None:
    packed.mkdir(parents=True, exist_ok=True)
    for path in (*trained.glob("*.json"), *trained.glob("*.jinja")):
        shutil.copyfile(path, packed / path.name)
    metrics = json.loads((trained / "metrics.json").read_bytes())
    (packed / "metrics.json").write_bytes(files.json_bytes(metrics | {"losses": []}))  # thousands of lines
    (stored,) = trained.glob("*.safetensors")
    weights = {name: tensor.half() for name, tensor in load_file(stored).items()}
    save_file(weights, packed / stored.name, metadata={"format": "pt"})
    shutil.copymode(packed / "metrics.json", packed / stored.name)


def put_on_built_in_base(packed: Path) -> None:
    """It was trained on a copy of that model, whose tokenizer it shares."""
    settings = files.read_json(packed / files.ADAPTER_CONFIG)
    base = Path(settings["base_model_name_or_path"]).name
    (packed / files.ADAPTER_CONFIG).write_bytes(files.json_bytes(settings | {"base_model_name_or_path": base}))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (packed / name).unlink()


def state_languages(packed: Path) -> None:
    """Under Marian's keys, so that `translate` can refuse any other direction."""
    settings = files.read_json(path := packed / "tokenizer_config.json")
    path.write_bytes(files.json_bytes(settings | {"source_lang": "zho", "target_lang": "eng"}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BUILTIN_NAMES)
    parser.add_argument("trained", type=Path, help="the --out of `glassformer train`")
    arguments = parser.parse_args()
    pack(arguments.trained, packed := BUILTIN_FOLDER / arguments.name)
    if files.holds_adapter(packed):
        put_on_built_in_base(packed)
    if arguments.name == "translator":
        state_languages(packed)


if __name__ == "__main__":
    main()
