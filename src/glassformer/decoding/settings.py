"""How to decode: the checkpoint's own settings, with the user's on top."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from glassformer.errors import GlassformerError, check_choice, check_count, check_names, check_number, check_positive
from glassformer.text.tools import as_json

MOST_BEAMS = 64

# Keys of generation_config.json that would change the text and are not implemented, with their idle values.
_NOT_IMPLEMENTED = {
    "sequence_bias": None,
    "guidance_scale": 1,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "num_beam_groups": 1,
    "penalty_alpha": 0,
    "force_words_ids": None,
    "forced_decoder_ids": None,
    "dola_layers": None,
    "watermarking_config": None,
    "token_healing": False,
}
_NOT_IMPLEMENTED_IN_SAMPLING = {"typical_p": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": None}

# Our field -> the key of generation_config.json.
_KEYS = {
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_new_tokens",
    "beams": "num_beams",
    "stop": "stop_strings",
    "end_tokens": "eos_token_id",
    "forced_first": "forced_bos_token_id",
    "forced_last": "forced_eos_token_id",
    "banned": "bad_words_ids",
    "suppressed": "suppress_tokens",
    "suppressed_first": "begin_suppress_tokens",
    "no_repeat": "no_repeat_ngram_size",
    "no_copy": "encoder_no_repeat_ngram_size",
    "renormalize": "renormalize_logits",
}


class Options(TypedDict, total=False):
    """What a user may override. None leaves the checkpoint's setting."""

    max_tokens: int | None
    min_tokens: int | None
    beams: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    stop: str | Sequence[str] | None
    seed: int | None
    schema: Mapping[str, Any] | None
    choices: Sequence[str] | None


@dataclass(frozen=True)
class Settings:
    max_tokens: int | None = None  # new tokens
    min_tokens: int | None = None
    max_length: int | None = None  # the same with the prompt counted in, as checkpoints often state them
    min_length: int = 0
    stop: tuple[str, ...] = ()

    end_tokens: tuple[int, ...] = ()
    forced_first: tuple[int, ...] = ()
    forced_last: tuple[int, ...] = ()
    banned: tuple[Sequence[int], ...] = ()  # runs of tokens
    suppressed: tuple[int, ...] = ()
    suppressed_first: tuple[int, ...] = ()
    no_repeat: int = 0  # no run of this many tokens may occur twice
    no_copy: int = 0  # or be taken from the source
    repetition_penalty: float = 1.0

    beams: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    renormalize: bool = False

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int | None = None

    schema: Mapping[str, Any] | None = None  # of JSON
    choices: tuple[str, ...] = ()

    @property
    def holds(self) -> bool:
        """Whether the text is held to a shape."""
        return self.schema is not None or bool(self.choices)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == ():  # one value may stand for a list of one
                object.__setattr__(self, field.name, tuple(value) if isinstance(value, list | tuple) else (value,))
            elif value is not None and field.type in (int, int | None):
                check_count(field.name, value, least=int(field.name in ("max_tokens", "beams")))
        check_count("beams", self.beams, most=MOST_BEAMS)
        check_number("temperature", self.temperature, least=0)
        check_number("length_penalty", self.length_penalty, least=-100, most=100)
        check_positive("repetition_penalty", self.repetition_penalty)
        check_number("top_p", self.top_p, least=0, most=1)
        check_number("min_p", self.min_p, least=0, most=1)
        check_choice("early_stopping", self.early_stopping, (True, False, "never"))
        if not all(isinstance(text, str) and text for text in self.stop):
            raise GlassformerError(f"Each stop string must be text of one character or more, not {self.stop!r}.")
        if not all(isinstance(run, list | tuple) for run in self.banned):
            raise GlassformerError("bad_words_ids in generation_config.json must be a list of lists of tokens.")


def with_sampling(generation: Mapping[str, Any], options: Options, samples: int = 1) -> Options:
    """The options with a temperature, if they leave it out and either they or the checkpoint ask for sampling."""
    beams = options.get("beams") or generation.get("num_beams") or 1
    is_asked = bool(options.get("top_k") or options.get("top_p")) or samples > 1
    if options.get("temperature") is not None or not (is_asked or (generation.get("do_sample") and beams == 1)):
        return options
    stated = generation.get("temperature")
    return options | {"temperature": 1.0 if stated is None else stated}


def read_settings(generation: Mapping[str, Any], vocabulary: int, options: Options) -> Settings:
    """`generation` is the content of generation_config.json. Only a temperature in `options` makes it sample."""
    check_names(options, Options.__annotations__)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    _check_shape(given)
    sampling = bool(given.get("temperature"))
    for key, idle in (_NOT_IMPLEMENTED | (_NOT_IMPLEMENTED_IN_SAMPLING if sampling else {})).items():
        if generation.get(key) not in (None, idle):
            raise GlassformerError(
                f"This checkpoint decodes with {key}, which is not implemented. "
                f"{'Give temperature=0, or remove' if key in _NOT_IMPLEMENTED_IN_SAMPLING else 'Remove'} it from "
                "generation_config.json in a copy of the model's folder."
            )
    own = {field.name: generation.get(_KEYS.get(field.name, field.name)) for field in fields(Settings)}
    own |= dict.fromkeys(("temperature", "seed", "schema", "choices")) | ({"beams": None} if sampling else {})
    settings = Settings(**{name: value for name, value in own.items() if value is not None} | given)

    if sampling and settings.beams > 1:
        raise GlassformerError("Beam search does not sample. Give beams, or a temperature, top_k and top_p.")
    if given.get("min_tokens", 0) > given.get("max_tokens", float("inf")):
        raise GlassformerError("min_tokens is greater than max_tokens. Lower the one or raise the other.")
    for token in (*settings.forced_first, *settings.forced_last, *(t for run in settings.banned for t in run)):
        check_count("A forced or banned token in generation_config.json", token, least=0, most=vocabulary - 1)

    def known(tokens: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(token for token in tokens if type(token) is int and 0 <= token < vocabulary)

    end_tokens = known(settings.end_tokens)
    return replace(
        settings,
        end_tokens=end_tokens,
        suppressed=known(settings.suppressed),
        suppressed_first=known(settings.suppressed_first),
        banned=tuple(run for run in settings.banned if run and not (len(run) == 1 and run[0] in end_tokens)),
    )


def unhindered(settings: Settings) -> Settings:
    """Without the checkpoint's rules that could rule out all that a grammar allows, or end its text early."""
    free = replace(settings, no_repeat=0, no_copy=0, banned=(), suppressed=(), suppressed_first=())
    return replace(free, min_tokens=0, stop=() if settings.holds else settings.stop)


def _check_shape(given: Mapping[str, Any]) -> None:
    if not (shapes := [name for name in ("schema", "choices") if name in given]):
        return
    if clashes := [*shapes[1:], *(name for name in ("stop", "min_tokens") if given.get(name))]:
        raise GlassformerError(f"{shapes[0]} alone says where the text ends. Leave {clashes[0]} out.")
    if "schema" in given and not isinstance(as_json(given["schema"], "The schema"), dict):
        raise GlassformerError('schema takes a JSON schema as a dict, such as {"type": "object"}.')
    choices = given.get("choices", ["any"])
    are_texts = isinstance(choices, list | tuple) and all(isinstance(one, str) and one for one in choices)
    if not are_texts or not as_json(choices, "A choice"):
        raise GlassformerError('choices takes a list of texts, none of them empty, such as ["yes", "no"].')
