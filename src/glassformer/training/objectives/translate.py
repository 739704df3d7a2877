"""Text to text: the decoder predicts each token of the target from the source and the tokens before."""

from collections.abc import Iterable, Iterator

from glassformer.data.records import Record
from glassformer.model import Model
from glassformer.tasks.generation import Writer, start_token
from glassformer.text.script import has_chinese
from glassformer.training.loop.examples import Example, numbers
from glassformer.training.objectives.objective import SAMPLE_TOKENS, Objective, Scores, chunks


class Translate(Objective):
    head = "next-token"
    kinds = ("encoder-decoder",)
    label_smoothing = 0.1

    def examples(self, records: Iterable[Record]) -> Iterator[Example]:
        writer, start = self.checkpoint.tokenizers.target, start_token(self.checkpoint)
        before, after = writer.frame
        for chunk in chunks(records):
            sources = self.tokens(self.tokenizer, [record.text for record in chunk])
            for source, target in zip(sources, self.tokens(writer, [one.answer for one in chunk]), strict=True):
                target = [*before, *target, *after]
                if len(target) > self.length:  # it loses its end token too, for it has not ended
                    self.notes[f"targets cut to {self.length} tokens"] += 1
                target = target[: self.length]
                yield Example(numbers([start, *target[:-1]]), numbers(target), self.framed(source))

    def slow_scores(self, model: Model, records: Iterable[Record], beams: int | None = None) -> Scores:
        records = list(records)
        ids = self.tokens(self.tokenizer, [record.text for record in records])
        before, after = self.tokenizer.frame
        written = self._write(model, [[*before, *one[: self.room], *after] for one in ids], beams=beams)
        return overlap_scores(written, [record.answer for record in records])

    def sample(self, model: Model, record: Record) -> str:
        text = self.opening(record.text, min(SAMPLE_TOKENS, self.length))
        (written,) = self._write(model, [self.tokenizer.ids(text)], max_tokens=min(SAMPLE_TOKENS, self.length))
        return f"{text} ▸ {written}"

    def _write(
        self, model: Model, sources: list[list[int]], beams: int | None = None, max_tokens: int | None = None
    ) -> list[str]:
        writer = Writer(model.checkpoint, model.engine(), {"beams": beams, "max_tokens": max_tokens, "temperature": 0})
        return [writer.text(new) for new in writer.write(sources)]


def overlap_scores(written: list[str], wanted: list[str]) -> Scores:
    """sacreBLEU's defaults, but for its own tokenizer for Chinese, which has no spaces to go by."""
    from sacrebleu import BLEU, CHRF

    bleu = BLEU(tokenize="zh" if 2 * sum(map(has_chinese, wanted)) > len(wanted) else None, force=True)
    return {"bleu": bleu.corpus_score(written, [wanted]).score, "chrf": CHRF().corpus_score(written, [wanted]).score}
