"""What a text may be, as a grammar in llguidance's dialect of Lark."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from glassformer.engines.interface import Ids
from glassformer.text.chat_template import END_THINK, THINK
from glassformer.text.tools import CallForm, Tool

Thought = Literal["open", "possible", "none"]  # "open": the prompt has begun one

# Free white space lets a small model write nothing else until its tokens run out.
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}

_MOST_UNORDERED = 64  # keys of a tool, which is the bits in a rule's parameter
_COMBINING = ("$ref", "allOf", "anyOf", "oneOf", "patternProperties")  # with these, no key stands alone
_KEY = r'/"[^"\\\x00-\x1f]*"/'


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
    form, rules, each = calls.form, dict[str, str](), []
    for number, function in enumerate(tool["function"] for tool in calls.tools):
        rules |= _argument_rules(f"arguments_{number}", function)
        name, arguments = _literal(f'"name": {_literal(function["name"])}'), f'"\\"arguments\\": " arguments_{number}'
        each += [f'{name} ", " {arguments}', f'{arguments} ", " {name}']
    more = f"({_literal(form.between)} call)* " * calls.several
    return rules | {
        "marker[lazy]": "WORDS " * after_words + "MARKER",
        "call": f'"{{" ({" | ".join(each)}) "}}"',
        "calls": f"marker {_literal(form.before)} call {more}{_literal(form.after)}",
    }


def _argument_rules(name: str, function: Mapping[str, Any]) -> dict[str, str]:
    """A tool that is not strict is held to its required keys, and otherwise as far as cannot spoil a right call."""
    schema: dict[str, Any] = (function.get("parameters") or {"additionalProperties": False}) | {"type": "object"}
    if function.get("strict"):
        return {name: _json(schema)}
    named = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    listed = schema["required"] if isinstance(schema.get("required"), list) else []
    required = [*dict.fromkeys(key for key in listed if isinstance(key, str))]
    keys = [*dict.fromkeys([*required, *named])]
    if not named or len(keys) > _MOST_UNORDERED or not schema.keys().isdisjoint(_COMBINING):
        return {name: _enforceable(schema, otherwise={"type": "object", "required": required})}

    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}

    def value(own: Any) -> str:
        return _enforceable(definitions | (own if isinstance(own, dict) else {}), otherwise={})

    entries = [f"{_literal(_literal(key) + ': ')} {value(named.get(key))}" for key in keys]
    others = schema.get("additionalProperties", False)
    if others is False:
        return _in_any_order(name, entries, len(required))
    taken = " | ".join(_literal(_literal(key)) for key in keys)
    other_key = {f"{name.upper()}_KEY": f"{_KEY} & ~({taken})"}
    return other_key | _in_any_order(name, entries, len(required), f'{name.upper()}_KEY ": " {value(others)}')


def _in_any_order(name: str, entries: list[str], required: int, other: str | None = None) -> dict[str, str]:
    """An object with each entry at most once, the first `required` without fail, and `other` any number of times.

    A JSON schema would fix their order, and a model that began with a later key would lose the optional ones before it.
    These rules carry a parameter, which has a bit for each entry that has been written.
    """
    rules = {f"{name}_{bit}": entry for bit, entry in enumerate(entries)}
    ways = [f"{name}_{bit} {name}_rest::set_bit({bit}) %if bit_clear({bit})" for bit in range(len(entries))]
    if other:
        rules[f"{name}_other"] = other
        ways.append(f"{name}_other {name}_rest::_")
    may_close = f" %if is_ones([0:{required}])" if required else ""
    # A comma must not lead where no entry is left.
    may_go_on = "" if other else f" %if not(is_ones([0:{len(entries)}]))"
    return rules | {
        name: f'"{{" {name}_entry::0x0' + ' | "{" "}"' * (not required),
        f"{name}_entry::_": " | ".join(ways),
        f"{name}_rest::_": f'"}}"{may_close} | ", " {name}_entry::_{may_go_on}',
    }


def _enforceable(schema: Mapping[str, Any], otherwise: Mapping[str, Any]) -> str:
    rule = _json(schema, lenient=True)
    return rule if _compiles(rule) else _json(otherwise)


@lru_cache(maxsize=4096)  # a client sends the same tools with every request
def _compiles(rule: str) -> bool:
    from llguidance import LLMatcher

    return not LLMatcher.validate_grammar(f"start: {rule}")


def _json(schema: Mapping[str, Any], lenient: bool = False) -> str:
    """If `lenient`, a keyword that cannot be enforced is passed over. Otherwise it is an error."""
    return "%json " + json.dumps({**schema, "x-guidance": _SPACING | {"lenient": lenient}})


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
