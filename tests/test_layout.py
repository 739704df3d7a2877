"""What import-linter cannot see: the page's modules, and who reads a Spec."""

import posixpath
import re
from graphlib import TopologicalSorter
from pathlib import Path

import glassformer as gf

PACKAGE = Path(gf.__file__).parent
ROOMS = ["vendor", "core", "engine", "worker", "widgets", "explorer", "course"]


def test_the_pages_imports_point_downwards_and_form_no_ring():
    scripts, imports = PACKAGE / "page/scripts", {}
    for path in scripts.glob("*/*.js"):
        name, found = path.relative_to(scripts).as_posix(), re.findall(r'from "(\.[^"]+)"', path.read_text("utf-8"))
        imports[name] = [posixpath.normpath(f"{name}/../{other}") for other in found]
        assert all(ROOMS.index(other.split("/")[0]) <= ROOMS.index(path.parent.name) for other in imports[name]), name
    assert set(TopologicalSorter(imports).static_order()) == set(imports) > {"explorer/main.js", "course/main.js"}


def test_only_the_plan_and_those_who_make_a_spec_read_its_fields():
    makers = (
        "checkpoints/families/",
        "checkpoints/configs",
        "checkpoints/peft_config",
        "checkpoints/checkpoint",
        "training/setup/",
        "experiments/",
    )
    readers = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if re.search(r"(?<!nn\.)\bspec\.(?!py\b|items\b)[a-z]", path.read_text("utf-8"))
    }
    assert {name for name in readers if not name.startswith(makers)} == {"nn/planning.py"}
