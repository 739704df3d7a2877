"""The models inside the package. `make test` runs these with the hub switched off."""

import json

import pytest

import glassformer as gf
from glassformer.checkpoints.hub import BUILTIN_FOLDER, BUILTIN_NAMES
from support.browser import Visit, chromium, serving
from support.compare import measure_gaps, oracle_text
from support.tiny import Oracle

# From a later dynasty than any that the poets were trained on.
SONG_POEMS = [
    "横看成岭侧成峰，远近高低各不同。不识庐山真面目，只缘身在此山中。",
    "墙角数枝梅，凌寒独自开。遥知不是雪，为有暗香来。",
    "毕竟西湖六月中，风光不与四时同。接天莲叶无穷碧，映日荷花别样红。",
    "生当作人杰，死亦为鬼雄。至今思项羽，不肯过江东。",
]


def test_they_are_small_and_each_has_a_card():
    assert sum(path.stat().st_size for path in BUILTIN_FOLDER.glob("*/*")) <= 27e6
    assert sorted(card.parent.name for card in BUILTIN_FOLDER.glob("*/README.md")) == sorted(BUILTIN_NAMES)


def test_the_poet_knows_a_famous_line_and_ends_a_poem(run):
    outcome = run("predict", "床前明月", "--json")
    assert (json.loads(outcome.out)[0]["token"], "built-in poet" in outcome.err) == ("光", True)
    poem = "春江" + gf.load("poet").generate("春江", temperature=0.8, seed=0)
    assert {*map(len, poem.replace("，", "。").split("。")[:-1])} in ({5}, {7})
    assert poem.endswith("。")


def test_poet_experts_is_small_gives_the_logits_of_transformers_and_shares_its_work():
    folder, model = BUILTIN_FOLDER / "poet-experts", gf.load("poet-experts")
    assert sum(path.stat().st_size for path in folder.iterdir()) < 4e6
    oracle = Oracle.open(folder)
    assert type(oracle.model).__name__ == "DeepseekV3ForCausalLM"
    assert measure_gaps(model, oracle, [*SONG_POEMS, "春", "".join(SONG_POEMS)])["logits"] < 1e-4
    assert model.generate(["春江", "床前明月"], max_tokens=40) == [
        oracle_text(oracle, text, max_new_tokens=40) for text in ("春江", "床前明月")
    ]
    for layer in model.plan.mixtures:
        taken = sum((model.trace(poem)[f"{layer}.ffn.routing"] > 0).sum(dim=0) for poem in SONG_POEMS)
        assert 0 < taken.min() <= taken.max() < 2 * taken.float().mean()


def test_the_reader_fills_a_blank(run):
    assert json.loads(run("fill", "床前明[MASK]光", "--json").out)[0][0]["token"] == "月"


@pytest.mark.parametrize(("chinese", "english"), [("北京", "Beijing"), ("上海", "Shanghai"), ("玛丽", "Mary")])
def test_the_translator_carries_a_name_over(run, chinese, english):
    assert run("translate", f"我爱{chinese}", "-m", "translator").out.rstrip(".\n") == f"I love {english}"


def test_love_looks_at_its_chinese_in_the_layer_that_the_card_names():
    model = gf.load("translator")
    trace = model.trace("我爱北京")
    weights = trace["decoder.2.cross.weights"][:, trace.labels["decoder"].index(" love") - 1]
    assert trace.labels["encoder"][weights.mean(dim=0).argmax()] == "爱"
    assert "layer 2" in (BUILTIN_FOLDER / "translator/README.md").read_text(encoding="utf-8")
    with (
        chromium() as browser,
        serving({"translator": model}) as address,
        Visit(browser, address, layer=2, head=0) as visit,
    ):
        assert visit.texts("#query [aria-pressed=true]") == ["love"]
        visit.shows("#lines-to-1 .number", weights[0, 1])


@pytest.mark.parametrize(("verb", "text"), [("predict", "床前𠮷"), ("fill", "床前𠮷[MASK]"), ("translate", "我爱𠮷")])
def test_an_unknown_character_is_pointed_out(run, verb, text):
    assert "does not know: 𠮷" in run(verb, text, *["-m", "translator"] * (verb == "translate")).err


def test_a_model_of_ones_own_wins_its_name_but_is_no_default(run, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "translator").mkdir()
    gf.load(tiny.usual("gpt2")).save("reader")
    assert [gf.load(name).kind for name in ("translator", "reader")] == ["encoder-decoder", "decoder"]
    assert run("fill", "床前明[MASK]光").status == 0


def test_a_built_in_model_can_be_trained_further(tmp_path):
    (tmp_path / "pairs.tsv").write_text("".join(f"我有{n}只猫。\tI have {n} cats.\n" for n in range(40)), "utf-8")
    before = gf.evaluate("translator", tmp_path / "pairs.tsv", beams=1)["loss"]
    model = gf.train(
        "translate", tmp_path / "pairs.tsv", tmp_path / "m", from_model="translator", steps=8, progress=False
    )
    assert gf.evaluate(model, tmp_path / "pairs.tsv", beams=1)["loss"] < before
