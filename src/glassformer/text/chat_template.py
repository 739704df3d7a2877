"""A checkpoint's chat template: messages in, the prompt that the model was tuned on out."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from jinja2 import Template

Message = Mapping[str, Any]

# Put inside a special token that a message spells out, so that the tokenizer reads it as plain text and
# a message cannot end its own turn. Unicode reserves this code point for a program's internal use.
TOKEN_BREAK = "\ufdd0"

CHATML_START, CHATML_END = "<|im_start|>", "<|im_end|>"
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


class ChatTemplate:
    def __init__(self, source: str, names: dict[str, str], special_tokens: Sequence[str]) -> None:
        """`names` holds the spelling of each role's token, such as "bos_token"."""
        self._source = source
        self._names = names
        self._special = re.compile("|".join(map(re.escape, special_tokens)) or "(?!)")

    def render(self, messages: Sequence[Message], *, to_reply: bool = True) -> str:
        """The conversation so far. With `to_reply`, it ends where the assistant is to speak."""
        as_text = [{**message, "content": self._break_tokens(message["content"])} for message in messages]
        try:
            return self._template.render(messages=as_text, add_generation_prompt=to_reply, tools=None, **self._names)
        except Exception as error:  # a template can raise anything that an expression can
            raise GlassformerError(
                f"The model's chat template failed: {error}. Check the messages' roles and order."
            ) from error

    @cached_property
    def _template(self) -> "Template":
        from jinja2.sandbox import ImmutableSandboxedEnvironment  # the template is a stranger's code

        class Sandbox(ImmutableSandboxedEnvironment):
            def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
                """Jinja's own would print nothing, and go on."""
                _refuse(f"it reaches for {attribute!r}, which is unsafe")

        environment = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _refuse, "strftime_now": datetime.now().strftime}
        # {% generation %} only marks the assistant's words for training.
        source = re.sub(r"(\{%-?\s*)generation(\s*-?%\})", r"\1if true\2", self._source)
        source = re.sub(r"(\{%-?\s*)endgeneration(\s*-?%\})", r"\1endif\2", source)
        return environment.from_string(source)

    def _break_tokens(self, content: str) -> str:
        return self._special.sub(lambda match: match[0][0] + TOKEN_BREAK + match[0][1:], content)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
