"""What a request may hold. A field that is not named here is refused, since it might change the answer."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from glassformer.decoding.settings import Options, with_sampling
from glassformer.server.api.errors import ApiError
from glassformer.text.chat_template import REASONING
from glassformer.text.tools import CALLS

MOST_TEXTS = 128  # that one request has written
MOST_INPUTS = 2048  # that it has embedded
COMPLETION_TOKENS = 16  # where it sets no limit

Count = Annotated[int, Field(ge=1, strict=False)]  # some languages write 5 as 5.0
Rivals = Annotated[int, Field(ge=0, le=20)]


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    ignored: ClassVar[tuple[str, ...]] = ()  # they change no answer
    idle: ClassVar[dict[str, Any]] = {}  # not implemented, but these values ask for nothing

    @model_validator(mode="before")
    @classmethod
    def _only_what_asks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        said = {name: value for name, value in given.items() if value is not None and name not in cls.ignored}
        return {name: value for name, value in said.items() if value != cls.idle.get(name)}


class StreamOptions(Fields):
    ignored = ("include_obfuscation",)

    include_usage: bool = False


class NamedSchema(Fields):
    ignored = ("name", "description", "strict")  # it is always strict

    content: dict[str, Any] = Field(alias="schema")


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: NamedSchema | None = None

    @property
    def held_to(self) -> dict[str, Any] | None:
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ApiError("The type json_schema and the field of that name go together.", field="response_format")
        if self.json_schema:
            return self.json_schema.content
        return {"type": "object"} if self.type == "json_object" else None


class Writes(Fields):
    ignored = ("metadata", "store", "service_tier", "prediction", "prompt_cache_retention")
    idle = dict.fromkeys(("frequency_penalty", "presence_penalty", "min_p"), 0) | {"logit_bias": {}, "top_k": -1}

    model: str
    n: Annotated[int, Field(ge=1, le=MOST_TEXTS)] = 1
    max_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None
    stop: str | Annotated[list[str], Field(max_length=16)] | None = None
    seed: int | None = None
    response_format: ResponseFormat = ResponseFormat()
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    # An application that speaks for several people keeps their prefix caches apart with any of these.
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""

    def options(self, generation: Mapping[str, Any]) -> Options:
        """Where neither the request nor the checkpoint's `generation` settings say whether to sample, OpenAI does."""
        if sum(map(len, self.stop or "")) > 1000:
            raise ApiError("The stop strings may have 1,000 characters together.", field="stop")
        options: Options = {
            "top_p": self.top_p,
            "top_k": self.top_k,
            "max_tokens": self.max_tokens,
            "beams": 1,
            "temperature": self.temperature,
            "repetition_penalty": self.repetition_penalty,
            "stop": [*filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or ())] or None,
            "seed": None if self.seed is None else self.seed % 2**64,
            "schema": self.response_format.held_to,
        }
        return with_sampling({"do_sample": True, **generation}, options)


class Completion(Writes):
    idle = Writes.idle | {"echo": False, "best_of": 1, "suffix": ""}

    prompt: str | list[str] | list[int] | list[list[int]]
    logprobs: Rivals | None = None


class TextPart(Fields):
    ignored = ("cache_control",)

    type: Literal["text"]
    text: str


class Message(Fields):
    ignored = ("parsed",)  # the client's own copy of the content
    # The last two are DeepSeek's and Qwen's ways to ask that a last message be continued, as it is anyway.
    idle = {"annotations": [], "refusal": "", "prefix": True, "partial": True}

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart] = ""
    name: str = ""
    reasoning_content: str = Field("", validation_alias=AliasChoices(REASONING, "reasoning"))
    tool_calls: list[dict[str, Any]] = []
    tool_call_id: str = ""

    def for_template(self) -> dict[str, Any]:
        words = self.content if isinstance(self.content, str) else "".join(part.text for part in self.content)
        rest = self.model_dump(include={"name", REASONING, CALLS, "tool_call_id"}, exclude_defaults=True)
        return {"role": "system" if self.role == "developer" else self.role, "content": words} | rest


class Tool(Fields):
    type: Literal["function"]
    function: dict[str, Any]


class Switches(Fields):
    enable_thinking: bool | None = Field(default=None, validation_alias=AliasChoices("enable_thinking", "thinking"))


class Chat(Writes):
    idle = Writes.idle | {"modalities": ["text"], "functions": [], "verbosity": "medium"}

    messages: Annotated[list[Message], Field(min_length=1)]
    max_completion_tokens: Count | None = None
    logprobs: bool = False
    top_logprobs: Rivals = 0
    tools: Annotated[list[Tool], Field(max_length=128)] = []
    tool_choice: Literal["auto", "none", "required"] | Tool = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    chat_template_kwargs: Switches = Switches()

    def options(self, generation: Mapping[str, Any]) -> Options:
        if self.top_logprobs and not self.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true.", field="top_logprobs")
        limits = filter(None, (self.max_tokens, self.max_completion_tokens))
        return super().options(generation) | {"max_tokens": min(limits, default=None)}

    @property
    def thinking(self) -> bool | None:
        """A model thinks or does not: it has no degrees."""
        switch = self.chat_template_kwargs.enable_thinking
        return self.reasoning_effort != "none" if switch is None and self.reasoning_effort else switch


class Embedding(Fields):
    ignored = ("user",)

    model: str
    input: str | Annotated[list[Any], Field(min_length=1, max_length=MOST_INPUTS)]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: Count | None = None

    @property
    def texts(self) -> list[str]:
        texts = [self.input] if isinstance(self.input, str) else self.input
        if not all(isinstance(text, str) for text in texts):
            raise ApiError(
                "input takes texts. Clients cut ids with OpenAI's tokenizer, which is not this model's. "
                "In LangChain, give check_embedding_ctx_length=False.",
                field="input",
            )
        return texts
