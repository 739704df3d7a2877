"""The course. Its pages are drawn by page/scripts/course/.

texts/             the lessons, in Markdown, a folder for each language
markdown.py        those files, as pages with a figure and quizzes
figures.py         what a lesson may say about its figure
slips.py           mistakes that pass for Markdown; checking.py, those that only a model shows; source.py, their lines
jobs.py            what a figure asks of a model
live_training.py   a tiny decoder that trains while the learner watches
publishing.py      the course as one file or a site, with its models
course.py          all of it as the page reads it, with recorded/ for what is too large or slow to run
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

TEXTS = Path(__file__).parent / "texts"
RECORDED = Path(__file__).parent / "recorded"
LANGUAGES = ("en", "zh")


@cache
def recorded(name: str) -> Any:
    return json.loads((RECORDED / f"{name}.json").read_bytes())
