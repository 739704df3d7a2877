"""What our lessons say is so."""

import re
from functools import cache

import numpy as np
import pytest

import glassformer as gf
from glassformer.checkpoints.configs import described
from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES
from glassformer.explain.page_data import pack
from glassformer.lessons import TEXTS, recorded
from glassformer.lessons.course import asks_of, open_named, recordings
from glassformer.lessons.jobs import Ask, do
from glassformer.lessons.live_training import learn
from glassformer.lessons.markdown import read_lessons
from glassformer.nn.planning import make_plan
from glassformer.training.objectives import text as text_objectives
from support.published import DEEPSEEK_V2_LITE
from support.recordings import unpack

LESSONS = read_lessons(TEXTS)
BERT = "google-bert/bert-base-chinese"
APPLE, TABLE = "我把苹果放在桌子上，它很圆", "我把苹果放在桌子上，它有四条腿"
MING = "小明很聪明，他总是能够快速理解复杂的数学问题。"
MARS = "Who was the first person to walk on Mars?"


@cache
def result(model, job, text):
    """Of a figure that a lesson really has."""
    (ask,) = (one for one in asks_of(LESSONS) if (one.model, one.job, one.text) == (model, job, text))
    if model in BUILTIN_NAMES:
        return do(open_named(model), ask)
    return next(one["result"] for one in recorded("models") if Ask(**one["ask"]) == ask)


def best(model, job, text):
    return result(model, job, text)["choices"][0][0]


def link(text, word, other):
    """[layers, heads] in BERT, where a character is a token, after [CLS]."""
    weights = np.stack([unpack(one) for one in result(BERT, "weights", text)["tensors"].values()])
    queries, keys = (slice(text.index(one) + 1, text.index(one) + 1 + len(one)) for one in (word, other))
    return weights[:, :, queries, keys].sum(axis=-1).mean(axis=-1)


def means(experiment, measure=0):
    sides = recorded("experiments")[experiment]["measures"][measure]["sides"]
    return {side: np.array([one["mean"] for one in spreads]) for side, spreads in sides.items()}


def guessed_experts():
    """The card's table: for each layer, the percentage from no clue, the topic, the place and the character."""
    card = (BUILTIN_FOLDER / "poet-experts/README.md").read_text(encoding="utf-8")
    return [[*map(int, re.findall(r"(\d+)%", row))] for row in re.findall(r"(?m)^\| \d \|.*", card)]


def requests_met():
    """The card's percentage for each stage, as built in."""
    card = (BUILTIN_FOLDER / "poet-preferred/README.md").read_text(encoding="utf-8")
    return [*map(float, re.findall(r"([\d.]+)%", re.search(r"\| Seed 0 .*", card)[0]))]


def quoted_figures():
    """Every decimal and percentage in a lesson, worked out."""
    by_hand = gf.attend([1, 1], [[1, 1], [1, 0], [0, 0]], scale=1).weights
    equal = gf.attend([1, 1], [[1, 1], [1, 1], [0, 0]], scale=1).weights
    scores, cuts = [8.2, 3.1, 5.7], result("reader", "removal", "床前明[MASK]光")["links"]
    apple, poem = link(APPLE, "它", "苹果"), best(BERT, "fill", "床前明月[MASK]，疑是地上霜。")
    mixture, text = open_named("poet-experts"), "白日依山尽，黄河入"
    edits = None, mixture.switch_off(experts=[("decoder", 2, 2)])
    sea = [one.probability for own in edits for one in mixture.predict(text, edits=own) if one.token == "海"]
    return {
        "writing": [best("openai-community/gpt2", "predict", "The cat sat on")["probability"]],
        "attention": [apple[4, 3], apple.mean(), link(MING, "他", "小明")[3, 8], link(TABLE, "它", "苹果")[4, 3]],
        "by-hand": [np.e, *by_hand, equal[1], *scores, *gf.attend(scores=scores).weights],
        "positions": [*means("order")["none"]],
        "kinds": [100 * text_objectives.HIDDEN_SHARE, poem["probability"]],
        "claims": [cuts[0]["change"], max(one["change"] for one in cuts)],
        "experts": [*(guessed_experts()[0][clue] for clue in (0, 1, 3)), *sea],
        "requests": requests_met(),
    }


@pytest.mark.parametrize("language", LESSONS)
def test_every_quoted_figure_is_the_computed_one(language):
    computed = quoted_figures()
    for path, lesson in zip(sorted((TEXTS / language).iterdir()), LESSONS[language], strict=True):
        words = re.sub(r"(?s)```.*?```", "", path.read_text(encoding="utf-8"))
        quoted = dict.fromkeys(re.findall(r"\d+\.\d+|\d+(?=%)", words))
        values = computed.get(lesson.name, [])
        assert len(quoted) == len(values), lesson.name
        rounded = [
            f"{value:.{len(text.partition('.')[2])}f}"
            for text, value in zip(quoted, sorted_like(quoted, values), strict=True)
        ]
        assert rounded == list(quoted), lesson.name


def sorted_like(quoted, values):
    return [min(values, key=lambda value: abs(value - float(text))) for text in quoted]


def test_what_the_lessons_say_of_the_built_in_models():
    assert result("reader", "tokens", "我喜欢红色的猫")["nearest"][7][0]["token"] == "狗"
    assert round(open_named("poet").plan.parameters / 1e6) == 3
    assert result("poet", "steps", "床前明月")["steps"][3]["choices"][0]["token"] == "光"
    assert result("poet", "steps", "床前明月光")["scene"]["sides"]["decoder"]["labels"][:3] == [*"床前明"]
    assert best("reader", "fill", "床前明月[MASK]，疑是地上霜。")["token"] == "夜"
    assert best("reader", "fill", "中国的首都是[MASK]京。")["token"] == "东"
    translated = result("translator", "weights", "我爱北京")
    love = unpack(translated["tensors"]["decoder.2.cross.weights"])[2, 1]
    assert (translated["scene"]["answer"]["written"], love.argmax()) == ("I love Beijing.", 1)
    first, second = (result("reader", "order", text) for text in ("我爱你", "你爱我"))
    gaps = {code: np.abs(unpack(first[code]) - unpack(second[code])).max() for code in ("off", "on")}
    assert gaps["off"] < 1e-3 < 0.1 < gaps["on"]
    assert result("reader", "removal", "床前明[MASK]光")["links"][0]["weight"] > 0.99


def test_what_the_lessons_say_of_the_recorded_models():
    assert link(APPLE, "它", "苹果").shape == (12, 12)
    assert link(TABLE, "它", "桌子")[4, 3] < 0.005
    assert np.median(link(MING, "他", "小明")) < 0.1
    assert min(link(APPLE, *pair).max() for pair in [("放在", "苹果"), ("放在", "桌子"), ("上", "桌子")]) > 0.5
    assert [
        best(BERT, "fill", text)["token"] for text in ("中国的首都是[MASK]京。", "床前明月[MASK]，疑是地上霜。")
    ] == [*"北下"]
    for model, job in (("HuggingFaceTB/SmolLM2-135M", "generate"), ("HuggingFaceTB/SmolLM2-135M-Instruct", "chat")):
        assert "The first person to walk on Mars was" in result(model, job, MARS)["written"]
    reviews = ["房间很干净，服务也好", "等了一个小时，再也不来了", "本来以为会很差，没想到这么好"]
    assert [best("reviews", "classify", text)["token"] for text in reviews] == ["1", "0", "0"]
    searcher = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    assert [best(searcher, "search", text)["token"] for text in ("I am hungry", "我肚子饿了")] == [
        "A noodle shop nearby",
        "附近有一家面馆",
    ]


@pytest.mark.parametrize("language", LESSONS)
def test_only_the_question_with_no_answer_gets_an_unsure_one(language):
    asks = [ask for ask in asks_of({language: LESSONS[language]}) if ask.job == "answer"]
    found = [recordings()[ask]["entities"][0] for ask in asks]
    assert [one["text"] for one in found[:2]] == {"en": ["Sichuan", "Du Fu"], "zh": ["四川", "杜甫"]}[language]
    assert 5 * found[2]["score"] < min(one["score"] for one in found[:2])


def test_what_the_lessons_say_of_experts_and_the_cache():
    loss = means("experts")
    assert loss["experts, same steps"] + 0.05 < loss["dense"] == pytest.approx(loss["experts, same time"], abs=0.02)
    assert np.argmax(guessed_experts()[-1]) == 2
    used = unpack(result("poet-experts", "routing", "春眠不觉晓，处处闻啼鸟。")["tensors"]["decoder.1.ffn.routing"]) > 0
    assert (used.shape[1], {*used.sum(axis=1)}, used.any(axis=0).sum() > 4) == (8, {2}, True)
    shared = result("HuggingFaceTB/SmolLM2-135M-Instruct", "cache", "")
    assert (shared["heads"], shared["kv_heads"]) == (9, 3)
    lite = make_plan(described(DEEPSEEK_V2_LITE)[0]).last_stack.blocks[0].attentions["self"]
    assert (lite.cached, lite.heads * (lite.head_size + lite.value_size)) == (576, 5120)


def test_what_the_lessons_say_of_the_experiments():
    assert (np.diff(np.concatenate([*means("heads").values()])) < 0).all()
    assert all(right > 97 for code, right in means("order").items() if code != "none")
    assert means("peek")["no mask"] < 0.1 < means("peek")["causal mask"]
    assert means("peek", 2)["no mask"] < 25 < 75 < means("peek", 2)["causal mask"]
    speeds, filler, facts = means("parallel", 1), means("memory"), means("memory", 1)
    assert recorded("experiments")["parallel"]["machine"]["threads"] == 2
    assert (speeds["LSTM"] > 0.95 * speeds["Transformer"]).all()
    left = {side: rates[-1] / rates[0] for side, rates in speeds.items()}
    assert 2 * max(left["RNN"], left["GRU"]) < min(left["Transformer"], left["LSTM"]) <= max(left.values()) < 0.8
    assert min(*filler["RNN"], *filler["LSTM"], *filler["GRU"]) > 95
    assert max(*facts["RNN"], *facts["LSTM"], *facts["GRU"]) < 50
    assert facts["Transformer"][:-1].min() > 90 > facts["Transformer"][-1]
    assert means("translation")["LSTM"] < means("translation")["Transformer"] < 20
    assert means("pretraining")["from BERT"] == pytest.approx(2 / 3 * means("pretraining")["from nothing"], rel=0.05)
    for snapshots in recorded("learning").values():
        seen, unseen = ([one["losses"][part] for one in snapshots] for part in ("seen", "unseen"))
        assert seen[-1] < seen[np.argmin(unseen)] and unseen[-1] > min(unseen) + 0.5


def test_the_languages_have_the_same_course():
    def outline(lesson):
        return lesson.name, [
            (
                page.figure and page.figure.show,
                [[one.right for one in quiz.options] for quiz in page.quizzes],
                page.python,
            )
            for page in lesson.pages
        ]

    assert [*map(outline, LESSONS["en"])] == [*map(outline, LESSONS["zh"])]
    for lesson in LESSONS["en"]:
        assert sum(len(page.quizzes) for page in lesson.pages) in (1, 2)
        assert any(page.figure for page in lesson.pages) and lesson.pages[-1].python
        assert lesson.question in (TEXTS.parents[3] / "docs/lessons.md").read_text(encoding="utf-8")


def test_the_recordings_are_those_that_the_lessons_need():
    needed = {ask for ask in asks_of(LESSONS) if ask.model not in BUILTIN_NAMES}
    assert {Ask(**one["ask"]) for one in recorded("models")} == needed


@pytest.mark.real
def test_a_recording_is_what_the_model_gives():
    fresh = do(gf.load(BERT), Ask(model=BERT, job="weights", text=APPLE))
    for name, packed in result(BERT, "weights", APPLE)["tensors"].items():
        assert unpack(packed) == pytest.approx(unpack(fresh["tensors"][name]), abs=1e-4)


def _with_python(lesson):
    code = lesson.pages[-1].python[0]
    return pytest.param(code, id=lesson.name, marks=[pytest.mark.real] * (BERT in code))


@pytest.mark.parametrize("code", [*map(_with_python, LESSONS["en"])])
def test_a_lessons_python_runs(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.txt").write_text("".join(f"{n}加一等于{n + 1}。\n" for n in range(500)), encoding="utf-8")
    exec(code.replace("steps=200", "steps=5"), {})
    assert capsys.readouterr().out or list(tmp_path.glob("*.svg"))


def test_the_tiny_decoder_starts_at_chance_learns_and_stops_when_asked():
    asked = iter(range(60, -1, -1))
    first, *_, last = learn("春眠不觉晓，处处闻啼鸟。" * 30, seconds=1e6, wants_stop=lambda: next(asked) == 0)
    assert first["losses"]["seen"] == pytest.approx(np.log(11), abs=0.5)
    assert (first["step"], last["step"], last["losses"]["unseen"] < 0.3) == (0, 61, True)
    assert last["sample"].startswith("春眠不觉晓")
    assert unpack(last["weights"]).sum(axis=-1) == pytest.approx(1, abs=1e-3)


def test_unpacking_is_the_inverse_of_packing():
    values = gf.attend(scores=[[1, 2, 3], [0, -4, 9]]).exponentials
    assert unpack(pack(values)) == pytest.approx(values.numpy(), rel=1e-4)
