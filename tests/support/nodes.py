"""Two machines on one: network namespaces, with a cable between them and no route to anything else."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

ADDRESSES, CABLE = ("192.0.2.1", "192.0.2.2"), "cable"
_HANGS_AFTER = 200  # seconds


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


class Nodes:
    def __init__(self, folder):
        """Each works in a folder of its own, so a relative path is on its own disk, and an absolute one is shared."""
        self.names = [f"glassformer-{uuid4().hex[:12]}" for _ in ADDRESSES]
        self.homes = [folder / f"node-{node}" for node in (0, 1)]
        self._made, self._running, self._ports = [], [], count(29500)

    def connect(self):
        for name, home in zip(self.names, self.homes, strict=True):
            home.mkdir()
            ip("netns", "add", name)
            self._made.append(name)
            ip("netns", "exec", name, "true")  # a container may allow the one and not the other
        ip("-n", self.names[0], "link", "add", CABLE, "type", "veth", "peer", "name", CABLE, "netns", self.names[1])
        for name, address in zip(self.names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", CABLE)
            for device in ("lo", CABLE):
                ip("-n", name, "link", "set", device, "up")

    def remove(self):
        for node, name in enumerate(self._made):
            self.kill(node)
            ip("netns", "delete", name)
        for process in self._running:
            process.wait()

    def start(self, *program, processes=(1, 2)):
        """Three processes in all, for the sum of only two gradients is the same in any order."""
        environment = os.environ | {"GLOO_SOCKET_IFNAME": CABLE, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
        paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(paths)
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
        torchrun += [f"--master-addr={ADDRESSES[0]}", f"--master-port={next(self._ports)}"]
        self._running = []
        for node, (name, home) in enumerate(zip(self.names, self.homes, strict=True)):
            own = [f"--node-rank={node}", f"--nproc-per-node={processes[node]}"]
            command = ["ip", "netns", "exec", name, *torchrun, *own, *program]
            with (home / "log").open("wb") as log:
                self._running.append(subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log))

    def said(self, node):
        return (self.homes[node] / "log").read_text(encoding="utf-8", errors="replace")

    def wait_until_said(self, node, words):
        for _ in range(_HANGS_AFTER * 100):
            if words in self.said(node) or any(process.poll() is not None for process in self._running):
                break
            time.sleep(0.01)
        assert words in self.said(node), self.said(0) + self.said(1)

    def statuses(self):
        return [process.wait(_HANGS_AFTER) for process in self._running]

    def kill(self, node):
        """torchrun's workers are in sessions of their own, and would outlive it."""
        for pid in ip("netns", "pids", self.names[node]).split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
