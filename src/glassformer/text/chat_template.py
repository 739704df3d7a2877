"""A checkpoint's chat template: messages in, the prompt that the model was tuned on out."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from glassformer.errors import GlassformerError, blaming, check_choice
from glassformer.text.tools import (
    CALLS,
    GRANITE,
    QWEN,
    CallForm,
    Tool,
    ToolCall,
    in_order_of_calls,
    in_plain_turns,
    read_calls,
)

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

    def render(self, messages: Sequence[Message], *, to_reply: bool = True, tools: Sequence[Tool] = ()) -> str:
        """The conversation so far. With `to_reply`, it ends where the assistant is to speak."""
        template, tools = self._template, self._as_text(list(tools))
        form = self._form_of_history(tools)
        turns = [self._written(message, form) for message in in_order_of_calls(messages)]
        if form and "tools" not in template.variables and (tools or any(message.get(CALLS) for message in messages)):
            turns = in_plain_turns(turns, tools)
        try:
            return template.render(messages=turns, add_generation_prompt=to_reply, tools=tools or None, **self._names)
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
            if not self.thinks or has_thought(prompt):
                if thinking:
                    raise GlassformerError("This model's chat template has no thinking. Leave that option out.")
                return self
            # A model that always thinks is handed a finished, empty thought.
            opening = "" if is_thinking(prompt) else THINK + "\n"
            start = f"{opening!r} + ('' if enable_thinking else '\\n{END_THINK}\\n\\n')"
            source += f"{{%+ if add_generation_prompt %}}{{{{ {start} }}}}{{% endif %}}"
        defaults = (f"{{% set {name} = {name} | default({thinking}) +%}}" for name in switches or _SWITCHES[:1])
        return ChatTemplate("".join(defaults) + source, self._names, self._special_tokens)

    def exchange(
        self, earlier: Sequence[Message], message: Message, tools: Sequence[Tool] = ()
    ) -> tuple[str, str, bool]:
        """The prompt for an assistant's turn, what it is to write after that, and whether that has its reasoning.

        A template writes a finished turn as history, which need not begin with the prompt or keep the reasoning.
        """
        content, reasoning = message["content"], message.get(REASONING, "")
        if self.thinks and END_THINK in content and not reasoning:
            reasoning, _, content = (part.strip() for part in content.partition(END_THINK))
            reasoning = reasoning.removeprefix(THINK).strip()
        rest = {REASONING: reasoning, CALLS: message.get(CALLS)}
        message = {"role": "assistant", "content": content} | {key: value for key, value in rest.items() if value}
        prompt, finished = self.render(earlier, tools=tools), partial(self.render, to_reply=False, tools=tools)
        whole = finished([*earlier, message])
        has_reasoning = not reasoning or whole != finished([*earlier, {**message, REASONING: ""}])
        if whole.startswith(prompt) and (has_reasoning or not self.thinks):
            return prompt, whole[len(prompt) :], has_reasoning
        thought = ""
        if is_thinking(prompt) or (reasoning and self.thinks and not has_thought(prompt)):
            thought = f"{THINK}\n" * (not is_thinking(prompt)) + f"{self._as_text(reasoning)}\n{END_THINK}\n\n"
        if CALLS in (written := self._written(message, self._form_of_history(tools))):
            raise TemplateRefusal("The model's chat template writes a call in no way that a reply could begin.")
        return prompt, thought + written["content"] + self.closing, bool(thought) or not reasoning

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
    def thinks(self) -> bool:
        return THINK in self.source or END_THINK in self.source

    @property
    def call_form(self) -> CallForm | None:
        """None if the template asks for calls in a form that is not known. One that takes no tools is given Qwen's."""
        if "tools" not in self._template.variables:
            return QWEN
        if GRANITE.markers[0] in self.source:
            return GRANITE
        return QWEN if QWEN.markers[0] in self.source and "<function=" not in self.source else None

    @property
    def _template(self) -> "BoundedTemplate":
        return _compiled(self.source)

    def _form_of_history(self, tools: Sequence[Tool]) -> CallForm | None:
        """A template that takes no tools may still write calls in its own way. It does unless tools are offered."""
        has_own_way = "tools" not in self._template.variables and CALLS in self.source
        return None if has_own_way and not tools else self.call_form

    def _written(self, message: Message, form: CallForm | None) -> Message:
        """Calls become a part of the words, since even some templates that ask for calls cannot write them."""
        turn = {key: self._as_text(value) if key in ("content", REASONING) else value for key, value in message.items()}
        if not (given := turn.pop(CALLS, None)):
            return turn
        calls = [ToolCall(self._as_text(one.name), self._as_text(one.arguments)) for one in read_calls(given)]
        words = turn.get("content") or ""
        if form:
            return turn | {"content": words + "\n" * bool(words) + form.spell(calls)}
        entries = (own | call.entry for own, call in zip(given, calls, strict=True))
        return turn | {"content": words, CALLS: [*entries]}

    def _as_text(self, value: Any) -> Any:
        if isinstance(value, list):
            return [*map(self._as_text, value)]
        if isinstance(value, dict):
            return {self._as_text(key): self._as_text(inner) for key, inner in value.items()}
        if not isinstance(value, str):
            return value
        return self._special.sub(lambda match: match[0][0] + TOKEN_BREAK + match[0][1:], value)


@lru_cache(maxsize=16)
def _compiled(source: str) -> "BoundedTemplate":
    from glassformer.text.sandbox import BoundedTemplate  # spares other models the import of Jinja

    with blaming("The model's chat template failed", "Use another model."):
        return BoundedTemplate(source)


def all_words(message: Message) -> str:
    """The thought, the content and the calls of a turn."""
    calls = read_calls(message.get(CALLS, ()))
    return message.get(REASONING, "") + message["content"] + (QWEN.spell(calls) if calls else "")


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


def has_thought(prompt: str) -> bool:
    return prompt.rstrip().endswith(END_THINK)
