"""What torchrun runs on each node in test_nodes.py."""

import json
import os
import signal
import sys
from pathlib import Path

import torch.distributed as dist

import glassformer as gf
from glassformer import cli
from glassformer.training.loop.update import Stepper

WAITING = "Waiting to be killed"


def wait_to_be_killed(rank, step, *arguments):
    """The command line, but one process stands still before a step, so that the kill always lands there."""
    update = Stepper.update

    def watched(stepper, examples, usual_answers, number, pace):
        if (stepper.world.rank, number) == (int(rank), int(step)):
            print(WAITING, flush=True)
            signal.pause()
        return update(stepper, examples, usual_answers, number, pace)

    Stepper.update, sys.argv = watched, ["glassformer", *arguments]
    cli.main()


def train_each():
    """Many runs in one start, which takes far longer than they do."""
    dist.init_process_group("gloo")
    results = {}
    for name, arguments in json.loads(Path("runs.json").read_bytes()).items():
        try:
            results[name] = gf.train(**arguments).logits("床前").tolist()
        except gf.GlassformerError as error:
            results[name] = str(error)
    Path(f"results-{os.environ['RANK']}.json").write_text(json.dumps(results), encoding="utf-8")
    dist.destroy_process_group()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
