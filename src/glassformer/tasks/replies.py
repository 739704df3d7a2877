"""An assistant's reply, taken apart: what it thought, what it says, and the tools that it calls."""

from typing import Any

from glassformer.decoding.grammars import Thought
from glassformer.decoding.stopping import cut_at_stop
from glassformer.text.chat_template import END_THINK, REASONING, THINK
from glassformer.text.tools import CALLS, CallForm, ToolCall


class Reply(str):
    """The whole text, as the model wrote it."""

    reasoning: str
    content: str
    tool_calls: list[ToolCall]

    @property
    def message(self) -> dict[str, Any]:
        """The turn to add to the conversation."""
        rest = {REASONING: self.reasoning, CALLS: [call.entry for call in self.tool_calls]}
        return {"role": "assistant", "content": self.content} | {key: value for key, value in rest.items() if value}


def read_reply(
    text: str, thought: Thought, form: CallForm | None, *, is_json: bool = False, finished: bool = True
) -> Reply:
    """If not `finished`, the parts hold only what more text cannot change. A call that was cut short stays content."""
    reply = Reply(text)
    reply.reasoning, reply.content, reply.tool_calls = "", text, []
    if thought != "none" and not finished and THINK.startswith(text.lstrip()):
        reply.content = ""
    elif thought == "open" or (thought == "possible" and text.lstrip().startswith(THINK)):
        # A thought that the prompt began may go on with a space.
        inside = text.lstrip().removeprefix(THINK).lstrip() if text.lstrip().startswith(THINK) else text.lstrip("\n")
        reply.reasoning = cut_at_stop(inside, [END_THINK], finished=finished).rstrip()
        reply.content = inside.partition(END_THINK)[2].lstrip()
    if form and (not is_json or reply.content.startswith("<")):  # a string of JSON may hold a marker
        words = cut_at_stop(reply.content, form.markers, finished=finished)
        reply.tool_calls = form.read(reply.content[len(words) :]) if finished else []
        if reply.tool_calls or not finished:
            reply.content = words.rstrip()
    return reply
