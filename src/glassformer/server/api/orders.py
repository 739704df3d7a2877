"""A request for text, turned into jobs for the scheduler."""

from collections.abc import Hashable
from dataclasses import dataclass

from glassformer.decoding.grammars import Calls
from glassformer.decoding.request import Request
from glassformer.model import Model
from glassformer.server.api.errors import ApiError
from glassformer.server.api.requests import COMPLETION_TOKENS, MOST_TEXTS, Chat, Completion, Tool, Writes
from glassformer.tasks.chat import begun_part, conversation_ids, thinking_for
from glassformer.tasks.generation import Writer
from glassformer.tasks.inputs import require_template, text_ids
from glassformer.tasks.lists import Text
from glassformer.text import tools
from glassformer.text.tokenizer import Tokenizer, Tokens


@dataclass(frozen=True)
class Order:
    request: Writes
    writer: Writer
    tokenizer: Tokenizer
    texts: list[Request]  # `n` for each prompt


def order_chat(model: Model, request: Chat, sender: Hashable) -> Order:
    checkpoint, messages = model.checkpoint, [message.for_template() for message in request.messages]
    options = request.options(checkpoint.generation)
    offered = tools.read_tools([tool.function for tool in request.tools])
    ids = conversation_ids(checkpoint, messages, thinking_for(messages, request.thinking, options), offered)
    calls, begun = _calls(model, request, offered), begun_part(checkpoint, messages)
    writer = Writer(checkpoint, model.engine(), options, chat=True, thinking=request.thinking, calls=calls, begun=begun)
    return _order(model, request, sender, writer, [ids], request.top_logprobs if request.logprobs else None)


def order_completion(model: Model, request: Completion, sender: Hashable) -> Order:
    given = request.prompt
    prompts = [given] if isinstance(given, str) or not given or isinstance(given[0], int) else given
    if len(prompts) * request.n > MOST_TEXTS:
        raise ApiError(f"One request may have {MOST_TEXTS} texts written. Send fewer prompts.", field="prompt")
    texts: list[Text] = [one if isinstance(one, str) else Tokens(one) for one in prompts]  # type: ignore[arg-type]
    options = request.options(model.checkpoint.generation)
    writer = Writer(model.checkpoint, model.engine(), options, usual_tokens=COMPLETION_TOKENS)
    return _order(model, request, sender, writer, text_ids(model.checkpoint, texts), request.logprobs)


def _order(
    model: Model, request: Writes, sender: Hashable, writer: Writer, prompts: list[list[int]], top_logprobs: int | None
) -> Order:
    client = (sender, request.user, request.safety_identifier, request.prompt_cache_key)
    jobs = [job for ids in prompts for job in writer.job(ids, "The prompt").samples(request.n)]
    texts = [Request(job, top_logprobs, client, model.drafter) for job in jobs]
    return Order(request, writer, model.checkpoint.tokenizers.target, texts)


def _calls(model: Model, request: Chat, offered: list[tools.Tool]) -> Calls | None:
    choice = request.tool_choice
    allowed, required = [] if choice == "none" else offered, choice not in ("auto", "none")
    if isinstance(choice, Tool):
        allowed = [tool for tool in offered if tool["function"]["name"] == choice.function.get("name")]
    if required and not allowed:
        raise ApiError("tool_choice asks for a tool that is not among the tools.", field="tool_choice")
    if not offered:
        return None
    if (form := require_template(model.checkpoint).call_form) is None:
        raise ApiError("This model writes calls in neither Qwen's form nor Granite's. Use another.", field="tools")
    return Calls(form, allowed, required, several=request.parallel_tool_calls and not isinstance(choice, Tool))
