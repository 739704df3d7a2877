"""No flag is dropped in silence."""

import pytest
from typer.main import get_command

from glassformer.cli import app

VERBS = get_command(app).commands


@pytest.mark.parametrize("verb", VERBS)
def test_every_flag_that_takes_one_value_is_refused_twice(run, verb):
    flags = [one for one in VERBS[verb].params if one.param_type_name == "option"]
    single = [one for one in flags if not one.multiple and not one.is_flag]
    assert single
    for flag in single:
        outcome = run(verb, flag.opts[-1], "1", f"{flag.opts[0]}=2")
        assert (outcome.status, flag.opts[0] in outcome.err, "is given 2 times" in outcome.err) == (2, True, True)
    for flag in (one for one in flags if one.secondary_opts):
        outcome = run(verb, flag.secondary_opts[0], flag.opts[0])
        assert (
            outcome.err
            == f"Error: {flag.opts[0]} and {flag.secondary_opts[0]} contradict each other. Give one of them.\n"
        )


def test_what_loses_nothing_may_be_repeated(run):
    flags = ("-m", "poet", "--max-tokens", 2, "--json", "--json", "--stop", "-m", "--stop", "x")
    assert run("generate", "春", *flags).status == 0
    assert run("predict", "-m", "poet", "--", "-m").status == 0


@pytest.mark.parametrize("first", [["--set", "width=16"], ["--width", 16]])
def test_a_field_of_the_spec_is_refused_twice(run, first):
    assert "width is given twice" in run("train", "lm", "a.txt", *first, "--set", "width=32").err
