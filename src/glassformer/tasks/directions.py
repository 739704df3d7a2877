"""Which language a model can translate into, and how it is told to."""

import re
from dataclasses import dataclass

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.files import read_json
from glassformer.errors import GlassformerError
from glassformer.tasks.inputs import describe
from glassformer.text.languages import CHINESE, ENGLISH, LANGUAGES, Language, find_language, is_chinese, usual_target
from glassformer.text.sentences import has_words

T5 = "google-t5/t5-small"
ANY_DIRECTION = "Qwen/Qwen2.5-1.5B-Instruct"
CHINESE_TO_ENGLISH = "Helsinki-NLP/opus-mt-zh-en"
ENGLISH_TO_CHINESE = "Helsinki-NLP/opus-mt-en-zh"

_TRANSLATION_TASK = re.compile(
    r"\s*(translate (?:\w+ ){0,3}?(?:in)?to ([^\W\d][\w -]{1,30}?) ?)[:：]\s*", re.IGNORECASE
)
_LANGUAGE_TOKEN = re.compile(r"\s*>>([^\W\d]\w{1,20})<<\s*")  # Marian's
# T5's own tasks are in lower case, which tells them from "Note: ..." in a text.
_OTHER_TASK = re.compile(r"\s*(?:[Ss]ummari[sz]e[\w ]{0,40}:|[a-z][\w -]{0,40}: )")


@dataclass(frozen=True)
class Direction:
    """How a model is to translate."""

    target: Language | None  # None where it is whichever one the model has learned
    prefix: str = ""  # goes before each sentence
    source: Language | None = None  # the only one that the model reads
    is_stated: bool = False  # whether the checkpoint says that it writes the target


def typed_task(text: str) -> tuple[Direction | None, str]:
    """The request to translate that stands before a text, as T5 and Marian want it, and the rest of the text."""
    if task := _TRANSLATION_TASK.match(text):
        return Direction(find_language(task[2]), f"{task[1]}: "), text[task.end() :]
    if token := _LANGUAGE_TOKEN.match(text):
        return Direction(find_language(token[1]), f">>{token[1]}<< "), text[token.end() :]
    return None, text


@dataclass(frozen=True)
class Abilities:
    """What a checkpoint's files say of its translating. They are read once for any number of texts."""

    checkpoint: Checkpoint
    stated: list[Direction]
    was_tuned_here: bool
    learned_whole_texts: bool

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Abilities":
        metrics = read_json(checkpoint.folder / "metrics.json")  # what `train` left beside a model that it made
        was_tuned_here = checkpoint.adapter is not None or bool(metrics.get("from"))
        if metrics.get("task") == "translate":
            learned_whole_texts = metrics.get("data", {}).get("sentences", 1) > 1
        else:
            learned_whole_texts = checkpoint.family.name == "BART"  # the published ones summarise
        # A model that was fine-tuned keeps its base's settings, but may have learned anything.
        stated = [] if was_tuned_here else _stated_directions(checkpoint)
        return cls(checkpoint, stated, was_tuned_here, learned_whole_texts)

    def reads_whole(self, text: str) -> bool:
        """So does T5 under a task that is no translation, such as `summarize:`."""
        has_other_task = _OTHER_TASK.match(text) is not None and typed_task(text)[0] is None
        return self.learned_whole_texts or (has_other_task and self.checkpoint.family.name in ("T5", "mT5"))


def best_model(text: str, target: Language) -> str:
    if is_chinese(text):
        return CHINESE_TO_ENGLISH if target == ENGLISH else ANY_DIRECTION
    if has_words(text) and not ENGLISH.has_letters_in(text):
        return ANY_DIRECTION
    if target == CHINESE or target.name == "Traditional Chinese":
        return ENGLISH_TO_CHINESE
    return T5 if target.name in ("German", "French", "Romanian") else ANY_DIRECTION


def refusal(text: str, target: Language, cause: str) -> GlassformerError:
    return GlassformerError(f"This model {cause}. To translate into {target.name}, use {best_model(text, target)}.")


def require_translator(checkpoint: Checkpoint, text: str, target: Language | None) -> None:
    plan = checkpoint.plan
    if plan.head.kind != "next-token" or (plan.kind == "decoder" and not checkpoint.tokenizers.chat_template):
        raise refusal(text, target or usual_target(text), f"is {describe(plan)} and cannot translate")


def choose_direction(abilities: Abilities, text: str, to: Language | None, typed: Direction | None) -> Direction:
    checkpoint, stated = abilities.checkpoint, abilities.stated
    if to and typed and typed.target != to:
        raise GlassformerError(f"The text begins with {typed.prefix.strip()!r}, but {to.name} is asked for. Keep one.")
    asked = typed.target if typed else to
    target = asked or usual_target(text)
    if checkpoint.plan.kind == "decoder":
        return Direction(target, f"Translate into {'Simplified ' * (target == CHINESE)}{target.name}: ")
    if not stated:
        # Its output will tell Chinese from English, but not French from German.
        if to and not typed and to != ENGLISH and (to not in LANGUAGES or to.script == ENGLISH.script):
            raise refusal(text, to, "does not say which language it writes, so it translates only if --to is left out")
        return typed or Direction(to)
    if found := next((one for one in stated if one.target == target), None):
        return found
    if typed and "gated" in str(checkpoint.config.get("feed_forward_proj")):  # Flan-T5 knows more than its config lists
        return typed
    if not asked and len(stated) == 1 and (stated[0].source == CHINESE) == is_chinese(text):
        return stated[0]
    names = [*dict.fromkeys(one.target.name for one in stated if one.target)]
    cause = f"cannot write {target.name}, only {', '.join(names[:12])}{', ...' * (len(names) > 12)}"
    raise refusal(text, target, cause + " (see --to)" * (len(names) > 1))


def _stated_directions(checkpoint: Checkpoint) -> list[Direction]:
    tokenizers, tasks = checkpoint.tokenizers, checkpoint.config.get("task_specific_params")
    # In place of a code, Marian may name a family of languages.
    source, target = (
        find_language(code) if re.fullmatch("[a-z]{2,3}", code) else None for code in tokenizers.languages
    )
    if tokenizers.language_codes:
        # Of Marian's codes for one language, the most exact comes first: cmn_Hans, before cmn.
        order = [spelling for language in LANGUAGES for spelling in language.spellings]
        codes = sorted(tokenizers.language_codes, key=lambda code: order.index(code) if code in order else len(order))
        return [Direction(find_language(code), f">>{code}<< ", source, True) for code in codes]
    if target:
        return [Direction(target, "", source, True)]
    prefixes = (
        [task.get("prefix") for task in tasks.values() if isinstance(task, dict)] if isinstance(tasks, dict) else []
    )
    known = (typed_task(prefix)[0] for prefix in prefixes if isinstance(prefix, str))
    return [Direction(one.target, one.prefix, ENGLISH, True) for one in known if one]
