"""What a lesson's `figure` block may hold. docs/lessons.md describes each kind."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, model_validator

from glassformer.lessons.jobs import Ask, Job, Verb

Texts = Annotated[list[str], Field(min_length=1)]
Point = Annotated[list[Annotated[float, Field(ge=-10, le=10)]], Field(min_length=2, max_length=2)]
Score = Annotated[float, Field(ge=-50, le=50)]


class _Part(BaseModel, extra="forbid"):
    def asks(self) -> list[Ask]:
        """What it needs of models, if no server has them."""
        return []


class Traced(_Part):
    """A view of the explorer."""

    show: Literal["steps", "mask", "lines", "heads", "arithmetic", "compare"]
    model: str
    texts: Texts
    attention: Literal["", "encoder", "decoder", "cross"] = ""
    word: str = ""
    to: str = ""
    layer: NonNegativeInt | None = None
    head: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _has_two_to_compare(self) -> Self:
        if self.show == "compare" and len(self.texts) != 2:
            raise ValueError("compare takes two texts")
        return self

    def asks(self) -> list[Ask]:
        jobs: dict[str, Job] = {"arithmetic": "trace", "steps": "steps", "mask": "steps"}
        return [Ask(model=self.model, job=jobs.get(self.show, "weights"), text=text) for text in self.texts]


class OfTexts(_Part):
    show: Literal["tokens", "removal"]
    model: str
    texts: Texts

    def asks(self) -> list[Ask]:
        return [Ask(model=self.model, job=self.show, text=text) for text in self.texts]


class Order(_Part):
    show: Literal["order"]
    model: str
    pairs: Annotated[list[tuple[str, str]], Field(min_length=1)]

    def asks(self) -> list[Ask]:
        return [Ask(model=self.model, job="order", text=text) for pair in self.pairs for text in pair]


class Codes(_Part):
    show: Literal["codes"]
    models: list[str]

    def asks(self) -> list[Ask]:
        return [Ask(model=model, job="code", text="") for model in self.models]


class Panel(_Part):
    title: str
    model: str
    job: Verb
    texts: list[str] = []
    among: tuple[str, ...] = ()
    mask: bool = False
    names: dict[str, str] = {}  # of the labels, in the lesson's words


class Answers(_Part):
    show: Literal["answers"]
    texts: list[str] = []  # for the panels that have none of their own
    panels: Annotated[list[Panel], Field(min_length=1, max_length=3)]

    @model_validator(mode="after")
    def _has_texts(self) -> Self:
        if not all(panel.texts or self.texts for panel in self.panels):
            raise ValueError("give texts to the figure, or to each panel")
        return self

    def asks(self) -> list[Ask]:
        return [
            Ask(model=panel.model, job=panel.job, text=text, among=panel.among)
            for panel in self.panels
            for text in panel.texts or self.texts
        ]


class Dot(_Part):
    show: Literal["dot"]
    a: Point
    b: Point


class HandHead(_Part):
    q: list[Point]
    k: list[Point]
    v: list[Point]


class ByHand(_Part):
    show: Literal["by-hand"]
    queries: Texts
    keys: Texts
    heads: tuple[HandHead, HandHead]
    scores: list[list[Score]] | None = None  # it then starts from these, as if typed
    scaled: bool = False

    @model_validator(mode="after")
    def _has_numbers_for_each_word(self) -> Self:
        queries, keys = len(self.queries), len(self.keys)
        if queries > keys or any((len(one.q), len(one.k), len(one.v)) != (queries, keys, keys) for one in self.heads):
            raise ValueError("each head needs a q for each query, and a k and a v for each of as many keys or more")
        if self.scores is not None and [*map(len, self.scores)] != [keys] * queries:
            raise ValueError("scores needs a row for each query, with a number for each key")
        return self


class Chart(_Part):
    show: Literal["chart"]
    experiment: Literal["memory", "parallel", "order", "peek", "heads", "translation", "pretraining"]
    command: str
    titles: list[str]  # of its measures, in order. One with an empty title, or with none, is left out
    names: dict[str, str] = {}  # of its sides, in the lesson's words


class Plain(_Part):
    show: Literal["race", "learn"]


Figure = Traced | OfTexts | Order | Codes | Answers | Dot | ByHand | Chart | Plain
FIGURES: TypeAdapter[Figure] = TypeAdapter(Annotated[Figure, Field(discriminator="show")])
