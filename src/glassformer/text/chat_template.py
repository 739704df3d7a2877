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

# Put inside a template's token that a message spells out, so that the tokenizer reads it as plain text and
# a message cannot forge a turn. Unicode reserves this code point for a program's internal use.
TOKEN_BREAK = "\ufdd0"

CHATML_START, CHATML_END = "<|im_start|>", "<|im_end|>"
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


THINK, END_THINK = "<think>", "</think>"

# An assistant writes these itself, so in its earlier replies they keep their meaning.
_OF_REPLIES = (THINK, END_THINK, *QWEN.markers, QWEN.after.strip())
# Such as <|user|>, which a template may put together from a role, and so never spell out.
_ROLE_TOKEN = re.compile(r"\W+(system|user|assistant|tool)\W*", re.IGNORECASE)

_SWITCHES = ("enable_thinking", "thinking")  # what templates call it
_ASKED, _SAID = {"role": "user", "content": "\ufdd1"}, {"role": "assistant", "content": "\ufdd2"}  # in no template


class TemplateRefusal(GlassformerError):
    """A template failed on these messages. It may take others."""


class ChatTemplate:
    def __init__(self, source: str, names: dict[str, str], markers: Mapping[str, bool]) -> None:
        """`names` holds the spelling of each role's token, such as "bos_token". `markers` holds the tokens that are
        no words, each with whether the tokenizer calls it special. DeepSeek's does not call <｜Assistant｜> so.
        """
        self.source, self._names, self._markers = source, names, markers
        structure = [one for one in markers if markers[one] or one in source or _ROLE_TOKEN.fullmatch(one)]
        self._structure = _starts_of(structure)
        self._structure_in_replies = _starts_of([one for one in structure if markers[one] or one not in _OF_REPLIES])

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
        return ChatTemplate("".join(defaults) + source, self._names, self._markers)

    def begun(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        """The conversation up to the last character of the assistant's unfinished turn, for it to go on from."""
        *earlier, last = messages
        reasoning, content = self._thought_and_answer(last)
        if reasoning or not content:
            prompt = self.render(earlier, tools=tools)
            if not reasoning and content is not None:
                return prompt
            # As history, a template may drop the thought or close it.
            thought = f"{THINK}\n" * (not is_thinking(prompt)) + self._as_text(reasoning)
            answer = "" if content is None else f"\n{END_THINK}\n\n{self._as_text(content, is_reply=True)}"
            return prompt + thought + answer
        # A stand-in shows where the words go. Templates trim them, and a last space matters here.
        before, found, _ = self.render([*earlier, _SAID], to_reply=False, tools=tools).rpartition(_SAID["content"])
        if not found:
            raise TemplateRefusal("The model's chat template leaves the assistant's last message out. Drop it.")
        return before + self._as_text(content, is_reply=True)

    def ends_in_thought(self, message: Message) -> bool:
        return self._thought_and_answer(message)[1] is None

    def _thought_and_answer(self, message: Message) -> tuple[str, str | None]:
        """Of an unfinished turn. The answer is None while the thought is open."""
        reasoning, content = message.get(REASONING) or "", message["content"]
        if not self.thinks:
            return "", content
        if reasoning:
            return reasoning, content or None
        thought, is_closed, answer = content.partition(END_THINK)
        if not is_closed and not is_thinking("", content):
            return "", content
        thought = thought.lstrip().removeprefix(THINK).lstrip("\n")
        return (thought.rstrip("\n"), answer.lstrip("\n")) if is_closed else (thought, None)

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
        is_reply = message["role"] == "assistant"
        turn = {key: self._as_text(message[key], is_reply and key == "content") for key in message if key != CALLS}
        if not (given := message.get(CALLS)):
            return turn
        calls = [ToolCall(self._as_text(one.name), self._as_text(one.arguments)) for one in read_calls(given)]
        words = turn.get("content") or ""
        if form:
            return turn | {"content": words + "\n" * bool(words) + form.spell(calls)}
        entries = (self._as_text(own) | call.entry for own, call in zip(given, calls, strict=True))
        return turn | {"content": words, CALLS: [*entries]}

    def _as_text(self, value: Any, is_reply: bool = False) -> Any:
        if isinstance(value, list):
            return [*map(self._as_text, value)]
        if isinstance(value, dict):
            return {self._as_text(key): self._as_text(inner) for key, inner in value.items()}
        if not isinstance(value, str):
            return value
        return (self._structure_in_replies if is_reply else self._structure).sub(rf"\g<0>{TOKEN_BREAK}", value)


def _starts_of(tokens: Sequence[str]) -> re.Pattern[str]:
    """Matches the first character of each, so that one which overlaps another is found too."""
    return re.compile(f"(?={'|'.join(map(re.escape, tokens)) or '(?!)'}).", re.DOTALL)


@lru_cache(maxsize=16)
def _compiled(source: str) -> "BoundedTemplate":
    from glassformer.text.sandbox import BoundedTemplate  # spares other models the import of Jinja

    with blaming("The model's chat template failed", "Use another model."):
        return BoundedTemplate(source)


def is_unfinished(message: Message) -> bool:
    """Of the last message: whether the assistant is to go on with it. A call ends a turn."""
    return message["role"] == "assistant" and not message.get(CALLS)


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
