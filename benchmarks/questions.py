"""On a file in SQuAD's layout: answers beside those of `transformers`, and finding each question's paragraph."""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

import glassformer as gf
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.data.records import Record
from glassformer.tasks.embeddings import embed, unit_length, window_vectors
from glassformer.tasks.search import CANDIDATES, Match, reranked
from glassformer.training.objectives.answer import overlap


@torch.no_grad()
def their_answers(name: str, records: list[Record]) -> list[str]:
    """As in that library's own example: windows of 384 tokens that share 128, and answers of up to 30."""
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForQuestionAnswering.from_pretrained(name)
    options = {"truncation": "only_second", "max_length": 384, "stride": 128, "return_overflowing_tokens": True}
    answers = []
    for record in records:
        windows, found = tokenizer(record.text, record.second, return_offsets_mapping=True, **options), []
        for number, offsets in enumerate(windows["offset_mapping"]):
            output = model(
                **{key: torch.tensor([windows[key][number]]) for key in tokenizer.model_input_names if key in windows}
            )
            inside = torch.tensor([owner == 1 for owner in windows.sequence_ids(number)])
            allowed = (inside[:, None] & inside).triu().tril(29)
            sums = (output.start_logits[0, :, None] + output.end_logits[0]).masked_fill(~allowed, -torch.inf)
            start, end = divmod(int(sums.argmax()), len(sums))
            found.append((float(sums.max()), record.second[offsets[start][0] : offsets[end][1]]))
        answers.append(max(found)[1])
    return answers


def answering(name: str, records: list[Record]) -> None:
    found = gf.load(name).answer([one.text for one in records], [one.second for one in records], top=1)
    for library, answers in (
        ("Glassformer", [one.text for (one,) in found]),
        ("transformers", their_answers(name, records)),
    ):
        overlaps = (
            max(overlap(given, right) for right in one.references) for given, one in zip(answers, records, strict=True)
        )
        print(f"{library}: F1 {100 * fmean(overlaps):.2f}", flush=True)


def finding(name: str, reranker: str | None, precision: str, records: list[Record]) -> None:
    model, paragraphs = gf.load(name, precision=precision), list(dict.fromkeys(one.second for one in records))
    read = window_vectors(model.checkpoint, model.engine(), paragraphs, "document", "windows")
    documents = [unit_length(np.array(vectors)) for _, vectors in read]
    queries = unit_length(embed(model.checkpoint, model.engine(), [one.text for one in records], "query"))
    # As in `search`, a paragraph scores as its best window.
    scores = np.stack([(queries @ windows.T).max(axis=1) for windows in documents], axis=1)
    nearest = (-scores).argsort(axis=1)[:, :CANDIDATES].tolist()
    own = [paragraphs.index(one.second) for one in records]
    for count in (1, CANDIDATES):
        share = fmean(right in row[:count] for right, row in zip(own, nearest, strict=True))
        print(f"Among {len(paragraphs)} paragraphs, recall at {count}: {100 * share:.1f}", flush=True)
    if reranker:
        judge, hits = gf.load(reranker, precision=precision), []
        for record, right, row in zip(records, own, nearest, strict=True):
            matches = [Match(at, paragraphs[at], 0) for at in row]
            hits.append(reranked(judge.checkpoint, judge.engine(), record.text, matches, 1)[0].index == right)
        print(f"Reranked, recall at 1: {100 * fmean(hits):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--answer", metavar="MODEL")
    parser.add_argument("--search", metavar="MODEL")
    parser.add_argument("--rerank", metavar="MODEL")
    parser.add_argument("--precision", default="fp32", help="of the last two")
    arguments = parser.parse_args()
    records = list(read_dataset("answer", arguments.file, Layout()).records)
    print(f"{len(records):,} questions")
    if arguments.answer:
        answering(arguments.answer, records)
    if arguments.search:
        finding(arguments.search, arguments.rerank, arguments.precision, records)


if __name__ == "__main__":
    main()
