"""A checkpoint's chat template: messages in, the prompt that the model was tuned on out."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from glassformer.errors import GlassformerError

Message = Mapping[str, Any]

# Put inside a special token that a message spells out, so that the tokenizer reads it as plain text and
# a message cannot end its own turn. Unicode reserves this code point for a program's internal use.
TOKEN_BREAK = "\ufdd0"


class ChatTemplate:
    def __init__(self, source: str, names: dict[str, str], special_tokens: Sequence[str]) -> None:
        """`names` holds the spelling of each role's token, such as "bos_token"."""
        self._source = source
        self._names = names
        self._special = re.compile("|".join(map(re.escape, special_tokens)) or "(?!)")

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation so far, ending where the assistant is to speak."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment  # the template is a stranger's code

        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _refuse, "strftime_now": datetime.now().strftime}
        # {% generation %} only marks the assistant's words for training.
        source = re.sub(r"(\{%-?\s*)generation(\s*-?%\})", r"\1if true\2", self._source)
        source = re.sub(r"(\{%-?\s*)endgeneration(\s*-?%\})", r"\1endif\2", source)
        as_text = [{**message, "content": self._break_tokens(message["content"])} for message in messages]
        try:
            template = environment.from_string(source)
            return template.render(messages=as_text, add_generation_prompt=True, tools=None, **self._names)
        except Exception as error:  # a template can raise anything that an expression can
            raise GlassformerError(
                f"The model's chat template failed: {error}. Check the messages' roles and order."
            ) from error

    def _break_tokens(self, content: str) -> str:
        return self._special.sub(lambda match: match[0][0] + TOKEN_BREAK + match[0][1:], content)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
