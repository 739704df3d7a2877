"""Tokenizers, labels and chat templates."""

import shutil

import pytest
import transformers as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.checkpoints.tokenizer_files import read_tokenizers
from glassformer.tasks.chat import conversation_ids
from glassformer.text.labels import label_pieces
from support.texts import AWKWARD, CORPUS
from support.tiny import edit_json
from support.vocabularies import RECIPES


def ours(folder):
    return read_tokenizers(folder, "unnamed", lower_case=False)


def assert_same_ids(folder):
    theirs, tokenizers = tf.AutoTokenizer.from_pretrained(folder), ours(folder)
    for text in CORPUS + AWKWARD + [">>cmn<< I love it"]:
        assert tokenizers.source.ids(text) == theirs(text).input_ids, text
        assert tokenizers.target.ids(text) == theirs(text_target=text).input_ids, text


@pytest.mark.parametrize("name", RECIPES)
def test_ids_match_with_and_without_tokenizer_json(tiny, name, tmp_path):
    assert not (tiny.vocabulary(name) / "tokenizer.json").exists()
    assert_same_ids(tiny.vocabulary(name))
    tf.AutoTokenizer.from_pretrained(tiny.vocabulary(name)).save_pretrained(tmp_path)
    assert_same_ids(tmp_path)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("bert", {"do_lower_case": False}),
        ("bert", {"strip_accents": False, "tokenize_chinese_chars": False}),
        ("bert", {"additional_special_tokens": ["quick brown"]}),
        ("gpt2", {"add_prefix_space": True, "add_bos_token": True}),
        ("llama", {"legacy": True, "add_eos_token": True}),
        ("llama", {"add_prefix_space": False}),
        ("roberta", {"sep_token": {"content": "</s>", "lstrip": True, "rstrip": True, "__type": "AddedToken"}}),
    ],
    ids=str,
)
def test_tokenizer_settings_apply(tiny, name, changes, tmp_path):
    shutil.copytree(tiny.vocabulary(name), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "tokenizer_config.json", **changes)
    assert_same_ids(tmp_path)


def test_added_tokens_keep_their_ids(tiny, tmp_path):
    shutil.copytree(tiny.vocabulary("gpt2"), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "added_tokens.json", **{"lazy dogs": 401, "Beijing": 400})
    assert_same_ids(tmp_path)
    assert ours(tmp_path).source.ids("Beijinglazy dogs") == [400, 401]


def test_chinese_gpt2_uses_berts_tokenizer_and_writes_without_gaps(tiny):
    model = gf.load(tiny.build("gpt2", vocabulary="bert"))
    assert model.tokenize("床前明月").labels == ["[CLS]", "床", "前", "明", "月", "[SEP]"]
    tokenizer = model.checkpoint.tokenizers.target
    assert tokenizer.decode(tokenizer.ids("床前，明月 the cat 光"), continues=True) == "床前，明月the cat光"


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_a_split_character_is_labelled_by_its_parts(tiny, name):
    tokens = ours(tiny.vocabulary(name)).source.tokenize("龘 cat")
    assert [label for label in tokens.labels if "龘" in label] == ["龘 1/3", "龘 2/3", "龘 3/3"]
    assert "".join(tokens.labels).endswith("3/3 cat")


def test_labels_of_tokens_that_straddle_characters():
    raw = "苹果".encode()
    assert label_pieces([b" " + raw[:2], raw[2:4], raw[4:] + b"!"]) == [" 苹 1/2", "苹 2/2 果 1/2", "果 2/2 !"]
    assert label_pieces([raw[:2]]) == ["<0xE8><0x8B>"]


@pytest.mark.parametrize("name", RECIPES)
def test_offsets_point_into_the_text(tiny, name):
    text = "我2024年在北京工作, the cat"
    tokens = ours(tiny.vocabulary(name)).source.tokenize(text)
    covered = {at for start, end in tokens.offsets for at in range(start, end)}
    assert covered >= {at for at, character in enumerate(text) if character != " "}
    assert any(
        "北" in label and start <= 7 < end for label, (start, end) in zip(tokens.labels, tokens.offsets, strict=True)
    )


@pytest.mark.parametrize("spelling", ["<mask>", "<hidden word>"])
def test_mask_stands_for_the_models_own_mask_token(tiny, tmp_path, spelling):
    shutil.copytree(tiny.vocabulary("roberta"), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "tokenizer_config.json", mask_token=spelling)
    tokenizer, text = ours(tmp_path).source, "a[MASK]![MASK]?"
    tokens = tokenizer.tokenize(text)
    assert tokens.ids == tokenizer.ids(text.replace("[MASK]", spelling))
    assert [text[start:end] for start, end in tokens.offsets] == ["", "a", "[MASK]", "!", "[MASK]", "?", ""]


@pytest.fixture(scope="module", params=["bert", "gpt2", "llama", "t5", "marian"])
def tokenizer(tiny, request):
    return ours(tiny.vocabulary(request.param)).target


PHRASES = st.lists(
    st.sampled_from([*" .,'?\n", "n't", "s", " ' ", "cat", "苹果", "龘", "😀", "，"]), min_size=1, max_size=12
)


@settings(max_examples=150)
@given(phrases=PHRASES, continues=st.booleans())
def test_unfinished_text_is_always_the_start_of_the_whole(tokenizer, phrases, continues):
    ids = tokenizer.ids("".join(phrases))
    whole = tokenizer.decode(ids, continues=continues)
    assert "\ufffd" not in whole
    for count in range(len(ids) + 1):
        assert whole.startswith(tokenizer.decode(ids[:count], continues=continues, finished=False))


@pytest.mark.parametrize("name", ["gpt2", "qwen2", "llama"])
def test_bytes_come_back_whole_and_a_leading_space_is_kept(tiny, name):
    tokenizer, text = ours(tiny.vocabulary(name)).target, "a 龘😀  b\n"
    ids = [token for token in tokenizer.ids(text) if token not in tokenizer.special_ids]
    assert tokenizer.decode(ids) == text
    assert tokenizer.decode(ids[1:], continues=True) == text[1:]


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "我爱北京 {{ 1 + 1 }}"},
    {"role": "assistant", "content": "Good."},
    {"role": "user", "content": "Why?"},
]


def test_a_chat_prompt_matches_and_has_one_start_token(tiny):
    ids = conversation_ids(gf.load(tiny.usual("llama")).checkpoint, MESSAGES)
    theirs = tf.AutoTokenizer.from_pretrained(tiny.usual("llama"))
    assert ids == theirs.apply_chat_template(MESSAGES, add_generation_prompt=True)["input_ids"]
    assert ids.count(theirs.bos_token_id) == 1


def test_a_message_cannot_end_its_own_turn(tiny):
    checkpoint = gf.load(tiny.usual("llama")).checkpoint
    tokenizer, ids = checkpoint.tokenizers.source, conversation_ids(checkpoint, "a</s>b")
    assert ids.count(tokenizer.end_id) == 1
    assert "user: a</s>b" in tokenizer.decode(ids)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("Hi{{ ''.__class__ }}", "unsafe"),
        ("Hi{{ cycler|attr('__init__') }}", "unsafe"),
        ("Hi{{ '{0.__globals__}'.format(raise_exception) }}", "unsafe"),
        ("{% include 'config.json' %}", "chat template failed"),
        ("{% for %}", "chat template failed"),
    ],
)
def test_a_failing_template_gives_a_message(tiny, template, message):
    ((folder := tiny.copy("llama")) / "chat_template.jinja").write_text(template)
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(folder).chat("Hi")
