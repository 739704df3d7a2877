"""Put a trained model into the package, with its weights rounded to fp16 so that they take half the room."""

import argparse
import json
import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file

from glassformer.checkpoints.files import json_bytes
from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BUILTIN_NAMES)
    parser.add_argument("trained", type=Path, help="the --out of `glassformer train`")
    arguments = parser.parse_args()
    trained, packed = arguments.trained, BUILTIN_FOLDER / arguments.name
    packed.mkdir(parents=True, exist_ok=True)
    for path in trained.glob("*.json"):
        shutil.copyfile(path, packed / path.name)
    metrics = json.loads((trained / "metrics.json").read_bytes())
    (packed / "metrics.json").write_bytes(json_bytes(metrics | {"losses": []}))  # thousands of lines
    weights = {name: tensor.half() for name, tensor in load_file(trained / "model.safetensors").items()}
    save_file(weights, packed / "model.safetensors", metadata={"format": "pt"})
    shutil.copymode(packed / "config.json", packed / "model.safetensors")


if __name__ == "__main__":
    main()
