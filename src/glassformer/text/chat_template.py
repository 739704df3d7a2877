"""A checkpoint's chat template: messages in, the prompt that the model was tuned on out."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from glassformer.errors import GlassformerError, blaming, check_choice

if TYPE_CHECKING:
    from glassformer.text.sandbox import BoundedTemplate

Message = Mapping[str, Any]
REASONING = "reasoning_content"  # the key of what an assistant thought before it replied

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


THINK, END_THINK = "<think>", "</think>"

_SWITCHES = ("enable_thinking", "thinking")  # what templates call it
_ASKED, _SAID = {"role": "user", "content": "\ufdd1"}, {"role": "assistant", "content": "\ufdd2"}  # in no template


class TemplateRefusal(GlassformerError):
    """A template failed on these messages. It may take others."""


class ChatTemplate:
    def __init__(self, source: str, names: dict[str, str], special_tokens: Sequence[str]) -> None:
        """`names` holds the spelling of each role's token, such as "bos_token"."""
        self.source, self._names, self._special_tokens = source, names, special_tokens
        self._special = re.compile("|".join(map(re.escape, special_tokens)) or "(?!)")

    def render(self, messages: Sequence[Message], *, to_reply: bool = True) -> str:
        """The conversation so far. With `to_reply`, it ends where the assistant is to speak."""
        as_text = [
            {key: self._as_text(value) if key in ("content", REASONING) else value for key, value in message.items()}
            for message in messages
        ]
        template = self._template
        try:
            return template.render(messages=as_text, add_generation_prompt=to_reply, tools=None, **self._names)
        except GlassformerError:
            raise
        except Exception as error:  # a template can raise anything that an expression can
            raise TemplateRefusal(
                f"The model's chat template failed: {error}. Check the messages' roles and order."
            ) from error

    def with_thinking(self, thinking: bool | None) -> "ChatTemplate":
        """A template that does so unless told otherwise. That is in its source, which a model can be saved with."""
        check_choice("thinking", thinking, (True, False, None))
        if thinking is None:
            return self
        switches, prompt = [name for name in _SWITCHES if name in self._template.variables], self.render([_ASKED])
        source = self.source.removesuffix("\n")
        if not switches:
            if not self._thinks or _has_thought(prompt):
                if thinking:
                    raise GlassformerError("This model's chat template has no thinking. Leave that option out.")
                return self
            # A model that always thinks is handed a finished, empty thought.
            opening = "" if is_thinking(prompt) else THINK + "\n"
            start = f"{opening!r} + ('' if enable_thinking else '\\n{END_THINK}\\n\\n')"
            source += f"{{%+ if add_generation_prompt %}}{{{{ {start} }}}}{{% endif %}}"
        defaults = (f"{{% set {name} = {name} | default({thinking}) +%}}" for name in switches or _SWITCHES[:1])
        return ChatTemplate("".join(defaults) + source, self._names, self._special_tokens)

    def exchange(self, earlier: Sequence[Message], message: Message) -> tuple[str, str, bool]:
        """The prompt for an assistant's turn, what it is to write after that, and whether that has its reasoning.

        A template writes a finished turn as history, which need not begin with the prompt or keep the reasoning.
        """
        content, reasoning = message["content"], message.get(REASONING, "")
        if self._thinks and END_THINK in content and not reasoning:
            reasoning, _, content = (part.strip() for part in content.partition(END_THINK))
            reasoning = reasoning.removeprefix(THINK).strip()
        message = {"role": "assistant", "content": content} | ({REASONING: reasoning} if reasoning else {})
        prompt, whole = self.render(earlier), self.render([*earlier, message], to_reply=False)
        has_reasoning = not reasoning or whole != self.render([*earlier, {**message, REASONING: ""}], to_reply=False)
        if whole.startswith(prompt) and (has_reasoning or not self._thinks):
            return prompt, whole[len(prompt) :], has_reasoning
        thought = ""
        if is_thinking(prompt) or (reasoning and self._thinks and not _has_thought(prompt)):
            thought = f"{THINK}\n" * (not is_thinking(prompt)) + f"{self._as_text(reasoning)}\n{END_THINK}\n\n"
        return prompt, thought + self._as_text(content) + self.closing, bool(thought) or not reasoning

    @cached_property
    def closing(self) -> str:
        """What follows an assistant's words. In some templates nothing does, until the user's next turn opens."""
        for messages in ([_ASKED, _SAID], [_ASKED, _SAID, _ASKED]):
            with suppress(TemplateRefusal):
                after = self.render(messages, to_reply=False).partition(_SAID["content"])[2]
                if (closing := after.partition(_ASKED["content"])[0]).strip():
                    return closing
        return ""

    @cached_property
    def can_speak_first(self) -> bool:
        with suppress(TemplateRefusal):
            return bool(self.render([]))
        return False

    @property
    def _thinks(self) -> bool:
        return THINK in self.source or END_THINK in self.source

    @cached_property
    def _template(self) -> "BoundedTemplate":
        from glassformer.text.sandbox import BoundedTemplate  # spares other models the import of Jinja

        with blaming("The model's chat template failed", "Use another model."):
            return BoundedTemplate(self.source)

    def _as_text(self, content: Any) -> Any:
        if not isinstance(content, str):
            return content
        return self._special.sub(lambda match: match[0][0] + TOKEN_BREAK + match[0][1:], content)


def plain_template(end: str) -> str:
    """It needs no special token but the one that ends a reply."""
    return (
        "{% for message in messages %}{{ message['role'] | capitalize + ':\\n' + message['content'] }}"
        f"{{{{ ({end!r} if message['role'] == 'assistant' else '') + '\\n' }}}}{{% endfor %}}"
        "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
    )


def is_thinking(prompt: str, written: str = "") -> bool:
    """Whether a thought is open, which the prompt or the reply may have begun."""
    return (prompt.rstrip().endswith(THINK) or written.lstrip().startswith(THINK)) and END_THINK not in written


def _has_thought(prompt: str) -> bool:
    return prompt.rstrip().endswith(END_THINK)
