"""What a lesson's `figure` block may hold. docs/lessons.md describes each kind."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, TypeAdapter, model_validator

from glassformer.lessons.jobs import MOST_SEARCHED, TRIES, Ask, Job, Verb


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


Text = Annotated[str, AfterValidator(_filled)]
Texts = Annotated[list[Text], Field(min_length=1)]
Point = Annotated[list[Annotated[float, Field(ge=-100, le=100)]], Field(min_length=2, max_length=2)]
Score = Annotated[float, Field(ge=-1000, le=1000)]


class _Part(BaseModel, extra="forbid"):
    def asks(self) -> list[Ask]:
        """What it needs of models, if no server has them."""
        return []


class Traced(_Part):
    """A view of the explorer."""

    show: Literal["steps", "mask", "lines", "heads", "arithmetic", "compare", "experts"]
    model: str
    texts: Texts
    attention: Literal["", "encoder", "decoder", "cross"] = ""
    word: str = ""
    to: str = ""
    layer: NonNegativeInt | None = None
    head: NonNegativeInt | None = None
    part: Annotated[int, Field(ge=1, le=4)] | None = None  # of the arithmetic's four, or the experts' two

    @model_validator(mode="after")
    def _fits_its_view(self) -> Self:
        if self.show == "compare" and len(self.texts) != 2:
            raise ValueError("compare takes two texts")
        if (self.part or 0) > {"arithmetic": 4, "experts": 2}.get(self.show, 0):
            raise ValueError("only arithmetic has parts, four, and experts, two")
        return self

    def asks(self) -> list[Ask]:
        jobs: dict[str, Job] = {"arithmetic": "trace", "steps": "steps", "mask": "steps", "experts": "routing"}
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
    pairs: Annotated[list[tuple[Text, Text]], Field(min_length=1)]

    def asks(self) -> list[Ask]:
        return [Ask(model=self.model, job="order", text=text) for pair in self.pairs for text in pair]


class OfModels(_Part):
    show: Literal["codes", "cache"]
    models: list[str]

    def asks(self) -> list[Ask]:
        return [Ask(model=model, job="code" if self.show == "codes" else "cache", text="") for model in self.models]


class Panel(_Part):
    title: str
    model: str
    job: Verb
    texts: list[Text] = []
    among: Annotated[tuple[Text, ...], Field(max_length=MOST_SEARCHED)] = ()
    mask: bool = False
    names: dict[str, str] = {}  # of the labels, in the lesson's words

    @model_validator(mode="after")
    def _has_something_to_search(self) -> Self:
        if (self.job in ("search", "answer")) != bool(self.among):
            raise ValueError("the jobs search and answer need `among`, the texts to look in, and no other job takes it")
        return self

    def makes(self, ask: Ask) -> bool:
        return (ask.model, ask.job) == (self.model, self.job)


class Answers(_Part):
    show: Literal["answers"]
    texts: list[Text] = []  # for the panels that have none of their own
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


class Stage(_Part):
    title: str
    model: str


class Form(_Part):
    words: Text  # that ask for it, with {} for the text
    lines: Annotated[int, Field(ge=1)]
    length: Annotated[int, Field(ge=1)]  # of a line


class Requests(_Part):
    """With `forms`, a text is what the poem must hold, and a rule marks several tries. Else it is the whole request."""

    show: Literal["requests"]
    texts: Texts
    stages: Annotated[list[Stage], Field(min_length=1, max_length=3)]
    forms: list[Form] = []

    @model_validator(mode="after")
    def _asks_for_the_text(self) -> Self:
        if any("{}" not in form.words for form in self.forms):
            raise ValueError("a form's words need {}, where the text goes")
        return self

    def asks(self) -> list[Ask]:
        requests = [form.words.replace("{}", text) for form in self.forms for text in self.texts] or self.texts
        seeds = tuple(range(TRIES if self.forms else 1))
        return [Ask(model=one.model, job="sample", text=text, seeds=seeds) for one in self.stages for text in requests]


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
    experiment: Literal["memory", "parallel", "order", "peek", "heads", "translation", "experts", "pretraining"]
    command: str
    titles: list[str]  # of its measures, in order. One with an empty title, or with none, is left out
    names: dict[str, str] = {}  # of its sides, in the lesson's words


class Rework(_Part):
    show: Literal["rework"]
    tokens: Annotated[list[Text], Field(min_length=2, max_length=12)]


class Plain(_Part):
    show: Literal["race", "learn"]


Figure = Traced | OfTexts | Order | OfModels | Rework | Answers | Requests | Dot | ByHand | Chart | Plain
FIGURES: TypeAdapter[Figure] = TypeAdapter(Annotated[Figure, Field(discriminator="show")])
