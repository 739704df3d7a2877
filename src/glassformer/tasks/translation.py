"""Translating a text of any length. Translators learn single sentences, and given several they drop some."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.settings import Options, with_sampling
from glassformer.errors import log
from glassformer.tasks.chat import conversation_ids
from glassformer.tasks.directions import Abilities, Direction, choose_direction, refusal, require_translator, typed_task
from glassformer.tasks.generation import ANSWER_TOKENS, Writer
from glassformer.tasks.inputs import check_ids, check_text, name_text, report_unknown, split_text
from glassformer.tasks.lists import Text, noting
from glassformer.text.languages import CHINESE, ENGLISH, Language, find_language, is_chinese
from glassformer.text.script import has_chinese
from glassformer.text.sentences import Passage, has_words, split_passage

_SENTENCE_TOKENS = 100  # a longer sentence is cut between its clauses, as is one of over half the context
_PROBES = {False: "I like to read books.", True: "我喜欢看书。"}  # by whether the text is Chinese
_PROBE_TOKENS = 24


@dataclass(frozen=True)
class _Source:
    """One of the user's texts."""

    text: str
    name: str  # in a message
    direction: Direction
    passage: Passage

    def needs_translating(self, sentence: str) -> bool:
        """Models garble what is in the target language already, and invent words for a bare number."""
        source, target = self.direction.source, self.direction.target
        if target is None:  # the user's own model, which may well have learned dates or sums
            return True
        is_done = target == CHINESE and has_chinese(sentence) and not ENGLISH.has_letters_in(sentence)
        return has_words(sentence) and not is_done and (source is None or source.has_letters_in(sentence))


class Translator:
    def __init__(self, checkpoint: Checkpoint, make_writer: Callable[..., Writer], options: Options) -> None:
        """`make_writer` takes the options, and the keywords of a Writer."""
        self._chats = checkpoint.plan.kind == "decoder"
        self._checkpoint = checkpoint.with_thinking(False) if self._chats else checkpoint
        self._abilities = Abilities.of(self._checkpoint)
        self._make_writer, self._options = make_writer, options

    def translate(self, texts: Sequence[Text], to: str | None) -> list[str]:
        target = None if to is None else find_language(to)
        require_translator(self._checkpoint, str(texts[0]) if texts else "", target)
        sources = [self._source(text, name_text(texts, index), target) for index, text in enumerate(texts)]
        wanted = [[*filter(source.needs_translating, source.passage.sentences)] for source in sources]
        requests = [(source, sentence) for source, own in zip(sources, wanted, strict=True) for sentence in own]
        for source, sentence in {source.direction: (source, sentence) for source, sentence in requests[::-1]}.values():
            self._check_language(source, sentence)
        if not requests:
            self._check_readable(sources)
        self._report_unknown(sources, wanted)
        written = iter(self._write(requests, self._options))
        translations = [dict(zip(own, islice(written, len(own)), strict=True)) for own in wanted]
        self._report_untranslated(sources, translations)
        return [
            source.passage.filled([own.get(sentence) or sentence for sentence in source.passage.sentences])
            for source, own in zip(sources, translations, strict=True)
        ]

    def _source(self, given: Text, name: str, target: Language | None) -> _Source:
        checkpoint, text = self._checkpoint, check_text(given, name)
        if target is None and self._abilities.reads_whole(text):
            return _Source(text, name, Direction(None), Passage([text], ["", ""]))
        typed, body = typed_task(text)
        direction = choose_direction(self._abilities, check_text(body, name), target, typed)
        most = min(_SENTENCE_TOKENS, checkpoint.plan.context // 2)
        passage = split_passage(body, lambda sentence: len(checkpoint.tokenizers.source.ids(sentence)) <= most)
        return _Source(text, name, direction, passage)

    def _write(self, requests: Sequence[tuple[_Source, str]], options: Options) -> list[str]:
        inputs = [self._ids(source, sentence) for source, sentence in requests]
        writer = self._chat_writer(options) if self._chats else self._make_writer(options)
        written = writer.write(inputs, lambda index: requests[index][0].name, [source.text for source, _ in requests])
        return [writer.text(new).strip().removesuffix('"' * self._chats) for new in written]

    def _ids(self, source: _Source, sentence: str) -> list[int]:
        if not self._chats:
            ids = self._checkpoint.tokenizers.source.ids(source.direction.prefix + sentence)
            check_ids(self._checkpoint.plan, "encoder", ids, source.name)
            return ids
        # With its reply begun for it, a small model translates a question, and does not answer it.
        asked = {"role": "user", "content": f'{source.direction.prefix}"{sentence}"'}
        return conversation_ids(self._checkpoint, [asked, {"role": "assistant", "content": '"'}])

    def _chat_writer(self, options: Options) -> Writer:
        """The checkpoint's sampling is meant for conversation, and a second line would be a remark."""
        options = with_sampling({**self._checkpoint.generation, "do_sample": False}, options)
        options = options | {"temperature": options.get("temperature") or 0}
        if all(options.get(name) is None for name in ("stop", "schema", "choices")):
            options["stop"] = "\n"
        return self._make_writer(options, chat=True, begun="answer", usual_tokens=ANSWER_TOKENS)

    def _check_language(self, source: _Source, sentence: str) -> None:
        """A model that does not say what it writes is tried on a plain sentence."""
        target = source.direction.target
        if source.direction.is_stated or target is None:
            return
        # A model that the user trained may know nothing of books, but its letters tell something.
        is_general = self._chats and not self._abilities.was_tuned_here
        probe, most = _PROBES[is_chinese(sentence)], min(_PROBE_TOKENS, self._checkpoint.plan.context // 2)
        (written,) = self._write([(replace(source, text=probe), probe)], {"temperature": 0, "max_tokens": most})
        if not target.has_letters_in(written) or (is_general and not re.search(target.book, written.lower())):
            raise refusal(sentence, target, f"does not write {target.name}: it makes {written[:40]!r} of {probe!r}")

    @staticmethod
    def _check_readable(sources: list[_Source]) -> None:
        """Texts that would all be copied must be in the target language already."""
        for one in sources:
            source, target, text = one.direction.source, one.direction.target, " ".join(one.passage.sentences)
            if source and target and has_words(text) and not target.has_letters_in(text):
                raise refusal(text, target, f"reads only {source.name}")

    def _report_unknown(self, sources: list[_Source], wanted: list[list[str]]) -> None:
        tokenizer, pairs = self._checkpoint.tokenizers.source, zip(sources, wanted, strict=True)
        splits = [(one.text, split_text(tokenizer, " ".join(own), "", one.name)) for one, own in pairs if own]
        report_unknown(tokenizer, splits)

    @staticmethod
    def _report_untranslated(sources: list[_Source], translations: list[dict[str, str]]) -> None:
        kept = [
            (source.text, sentence)
            for source, own in zip(sources, translations, strict=True)
            for sentence in source.passage.sentences
            if has_words(sentence) and not own.get(sentence)
        ]
        if kept:
            log.warning(
                "Sentences left as they were, since the model does not read their language or wrote nothing: %d, "
                "such as %r.",
                len(kept),
                kept[0][1][:40],
                extra=noting([text for text, _ in kept], "a sentence was left as it was"),
            )
