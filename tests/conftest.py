import io
import sys
from dataclasses import dataclass

import pytest
import transformers
from hypothesis import HealthCheck, settings

from glassformer import cli
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from support.tiny import Workshop

pytest_plugins = ["support.page_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
transformers.logging.set_verbosity_error()
transformers.utils.logging.disable_progress_bar()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return Workshop(lambda: tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture
def read(tmp_path):
    def write_and_read(task, name, content, **layout):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(task, path, Layout(**layout))

    return write_and_read


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line in this process. Anything but an orderly exit fails the test."""

    def run_command(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["glassformer", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin), encoding="utf-8"))
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        return Outcome(exit_.value.code or 0, *capsys.readouterr())

    return run_command
