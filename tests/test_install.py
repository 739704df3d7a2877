"""A stranger's installation: read-only, away from the checkout, in Chinese, with no network, compiler or node."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.browser import ask

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]

# Python runs this at every start. It also makes a file opened with no stated encoding an error.
GUARDS = """
import sys, warnings

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "os.fork"):
        raise SystemExit(f"Not allowed: {event} {arguments}")

sys.addaudithook(refuse)
warnings.filterwarnings("error", category=EncodingWarning, module="glassformer")
"""


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=900, **options)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    return done.stdout


def package(way, place):
    """What to give to pip."""
    source = place / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if way == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", place, source)
        return next(place.glob("*.whl"))
    for words in ("init", "add .", "-c user.name=test -c user.email= commit --message test"):
        call("git", *words.split(), cwd=source)
    return f"git+{source.as_uri()}"


@dataclass
class Installation:
    program: list
    home: Path
    environment: dict
    encoding: str

    def spelled(self, text):
        """A name or an argument in the locale's bytes."""
        return os.fsdecode(text.encode(self.encoding))

    def answer(self, *words, text=""):
        options = {"input": text.encode(self.encoding), "cwd": self.home, "env": self.environment}
        return call(*self.program, *map(self.spelled, words), **options).decode(self.encoding)


# safetensors opens no path that is not UTF-8, so in the GBK locale only the other files have Chinese names.
WAYS = {"wheel": ("GBK", "my folder"), "git": ("UTF-8", "小明 folder")}


@pytest.fixture(scope="module", params=[pytest.param(way, marks=pytest.mark.xdist_group(way)) for way in WAYS])
def installed(request):
    encoding, folder = WAYS[way := request.param]
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        venv, home = place / folder / "program", place / folder / "home"
        call(sys.executable, "-m", "venv", venv)
        pip = (venv / "bin/python", "-m", "pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt")
        call(*pip, package(way, place))
        shutil.rmtree(place / "source")
        (next(venv.glob("lib/*/site-packages")) / "guards.pth").write_text(f"import sys; exec({GUARDS!r}, {{}})")
        call("chmod", "-R", "a-w", venv)
        home.mkdir()
        call("localedef", "--inputfile=zh_CN", f"--charmap={encoding}", place / f"zh_CN.{encoding}")
        environment = {"HOME": str(home), "PATH": str(venv / "bin"), "PYTHONWARNDEFAULTENCODING": "1"}
        environment |= {
            "OMP_NUM_THREADS": "1",
            "LOCPATH": name,
            "LC_ALL": f"zh_CN.{encoding}",
            "PYTHONPYCACHEPREFIX": str(place / "compiled"),
        }
        # Root gives up its power to write to read-only folders.
        humbly = [shutil.which("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.getuid() == 0)
        yield Installation([*humbly, venv / "bin/glassformer"], home, environment, encoding)
        call("chmod", "-R", "u+w", venv)


def test_the_built_in_models_answer(installed):
    assert json.loads(installed.answer("predict", "床前明月", "--json"))[0]["token"] == "光"
    assert json.loads(installed.answer("fill", "床前明[MASK]光", "--json"))[0][0]["token"] == "月"
    assert installed.answer("translate", "-m", "translator", text="我爱北京") == "I love Beijing.\n"
    assert list(installed.home.glob(".cache/glassformer/*.code"))


def test_the_page_and_the_course_are_written(installed):
    installed.answer("explain", "我爱北京", "-m", "translator", "-o", "我的 page.html", "--recorded")
    installed.answer("lessons")
    wanted = {
        "I love Beijing.": "我的 page.html",
        "How does a model learn?": "course.html",
        "Apache License": "course.html",
    }
    for words, name in wanted.items():
        assert words in (installed.home / installed.spelled(name)).read_text(encoding="utf-8")


def test_the_server_answers(installed):
    command = [*installed.program, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=installed.home, env=installed.environment) as server:
        try:
            link = server.stdout.readline().decode().strip()
            assert link.startswith("http://127.0.0.1:")
            assert ask(link, "/lessons")[0] == ask(link, "/api/course", {})[0] == 200
            assert ask(link, "/api/scene", {"run": {"model": "poet", "text": "床前明月"}})[0] == 200
        finally:
            server.terminate()


def test_a_gbk_spreadsheet_trains_a_classifier(installed):
    rows = [f"{number}号房间{words}" for number in range(60) for words in ("很干净,好评", "太吵了,差评")]
    (installed.home / installed.spelled("评论 表.csv")).write_bytes("\r\n".join(["评论,标签", *rows]).encode("gbk"))
    installed.answer("train", "classify", "评论 表.csv", "--from", "reader", "--steps", "30", "--out", "my model")
    assert json.loads(installed.answer("classify", "房间太吵了", "-m", "my model", "--json"))[0]["label"] == "差评"
