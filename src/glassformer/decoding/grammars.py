"""What a text may be, as a grammar in llguidance's dialect of Lark."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from glassformer.engines.interface import Ids
from glassformer.text.chat_template import END_THINK, THINK
from glassformer.text.tools import CallForm, Tool

Thought = Literal["open", "possible", "none"]  # "open": the prompt has begun one

# Free white space lets a small model write nothing else until its tokens run out.
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class Calls:
    """The calls that a reply may make."""

    form: CallForm
    tools: Sequence[Tool]
    required: bool = False
    several: bool = True


def grammar(schema: Mapping[str, Any] | None, choices: Sequence[Ids], calls: Calls | None, thought: Thought) -> str:
    """A thought is free. After it comes JSON of the schema, one of the choices, or else any words; or calls."""
    rules, is_held = {"ANY": "/(?s:.*)/"}, schema is not None or bool(choices)
    if calls:
        rules["MARKER"] = " | ".join(map(_literal, calls.form.markers))
    if schema is not None:
        rules["json"], answers = _json(schema), ['" "? json']  # after a word, most tokens begin with a space
    elif choices:
        answers = [" ".join(f"<[{token}]>" for token in choice) for choice in choices]
    else:
        rules["WORDS"] = f"ANY & ~(/\\s*/ {_literal(THINK)} ANY)" if thought == "possible" else "ANY"
        rules["PLAIN"], answers = "WORDS" + " & ~(ANY MARKER ANY)" * bool(calls), ["PLAIN"]
    if calls and calls.tools:
        rules |= _call_rules(calls, after_words=not (is_held or calls.required))
        answers = ["calls"] if calls.required else [*answers, "calls"]
    rules["answer"] = " | ".join(answers)
    rules["thought[lazy]"] = f"{_literal(THINK) * (thought == 'possible')} ANY {_literal(END_THINK)}"
    rules["after_thought"] = 'thought "\\n\\n" answer'
    rules["start"] = {"open": "after_thought", "possible": "after_thought | answer", "none": "answer"}[thought]
    # The model chooses how even a fixed stretch is cut into tokens.
    return "\n".join(['%llguidance {"no_forcing": true}', *(f"{name}: {rule}" for name, rule in rules.items())])


def _call_rules(calls: Calls, after_words: bool) -> dict[str, str]:
    form, rules, each = calls.form, {}, []
    for number, function in enumerate(tool["function"] for tool in calls.tools):
        rules[f"arguments_{number}"] = _arguments(function)
        name, arguments = _literal(f'"name": {_literal(function["name"])}'), f'"\\"arguments\\": " arguments_{number}'
        each += [f'{name} ", " {arguments}', f'{arguments} ", " {name}']
    more = f"({_literal(form.between)} call)* " * calls.several
    return rules | {
        "marker[lazy]": "WORDS " * after_words + "MARKER",
        "call": f'"{{" ({" | ".join(each)}) "}}"',
        "calls": f"marker {_literal(form.before)} call {more}{_literal(form.after)}",
    }


def _arguments(function: Mapping[str, Any]) -> str:
    """A tool that is not strict is held only as far as that cannot spoil a right call."""
    from llguidance import LLMatcher

    schema = (function.get("parameters") or {"additionalProperties": False}) | {"type": "object"}
    if function.get("strict"):
        return _json(schema)
    rule = _json(_in_any_order(schema), lenient=True)
    return _json({"type": "object"}) if LLMatcher.validate_grammar(f"start: {rule}") else rule


def _in_any_order(schema: dict[str, Any]) -> dict[str, Any]:
    """Named keys come in order, so a model that begins with a later one would lose the optional ones before it."""
    named, required = schema.get("properties"), schema.get("required", [])
    if not named or not isinstance(named, dict) or not isinstance(required, list):
        return schema
    schema = {"additionalProperties": False} | schema
    if all(key in required for key in named):
        return schema
    patterns = {"^" + re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", key) + "$": own for key, own in named.items()}
    counts = {"minProperties": len(required)} | (
        {"maxProperties": len(named)} if schema["additionalProperties"] is False else {}
    )
    return schema | {"properties": {}, "required": [], "patternProperties": patterns} | counts


def _json(schema: Mapping[str, Any], lenient: bool = False) -> str:
    """If `lenient`, a keyword that cannot be enforced is passed over. Otherwise it is an error."""
    return "%json " + json.dumps({**schema, "x-guidance": _SPACING | {"lenient": lenient}})


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
