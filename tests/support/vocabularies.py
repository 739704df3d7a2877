"""Tiny tokenizers, in the vocabulary files that checkpoints had before tokenizer.json."""

import io
import json
import string

import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from support.texts import CORPUS

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content }}{{ eos_token }}\n"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def word_pieces(folder, specials=("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")):
    letters = sorted({*"".join(CORPUS).lower(), *string.ascii_lowercase, *string.digits} - {" "})
    words = sorted({word for text in CORPUS for word in text.lower().split() if word.isascii() and word.isalpha()})
    pieces = [*specials, "\u2028", *letters, *words[::2]]
    pieces += [f"##{letter}" for letter in letters if letter.isascii()]
    (folder / "vocab.txt").write_text("\n".join(dict.fromkeys(pieces)) + "\n", encoding="utf-8")


def byte_pairs(folder, specials):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=specials, initial_alphabet=alphabet)
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.model.save(str(folder))


def sentence_pieces(path, corpus=CORPUS, **options):
    model = io.BytesIO()
    options = {"vocab_size": 200, "character_coverage": 1.0, "hard_vocab_limit": False, "minloglevel": 2} | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(corpus), model_writer=model, **options)
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(token) for token in range(len(processor))]


def llama(folder):
    options = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    sentence_pieces(folder / "tokenizer.model", model_type="bpe", byte_fallback=True, vocab_size=450, **options)


def marian(folder, separate=False):
    source = sentence_pieces(folder / "source.spm")
    target = sentence_pieces(folder / "target.spm", CORPUS[:6], vocab_size=70)

    def write(name, pieces):
        pieces = dict.fromkeys(["</s>", "<unk>", "<pad>", ">>cmn<<", *sorted(set(pieces) - {"<s>"})])
        (folder / name).write_text(json.dumps({piece: n for n, piece in enumerate(pieces)}), encoding="utf-8")

    write("vocab.json", source if separate else source + target)
    if separate:
        write("target_vocab.json", target)


# Name -> what writes the files, and tokenizer_config.json.
RECIPES = {
    "bert": (word_pieces, {"tokenizer_class": "BertTokenizer"}),
    "mpnet": (
        lambda folder: word_pieces(folder, ["<s>", "<pad>", "</s>", "[UNK]", "<mask>"]),
        {"tokenizer_class": "MPNetTokenizer"},
    ),
    "roberta": (
        lambda folder: byte_pairs(folder, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]),
        {"tokenizer_class": "RobertaTokenizer"},
    ),
    "xlm-roberta": (
        lambda folder: sentence_pieces(folder / "sentencepiece.bpe.model"),
        {"tokenizer_class": "XLMRobertaTokenizer"},
    ),
    "gpt2": (lambda folder: byte_pairs(folder, ["<|endoftext|>"]), {"tokenizer_class": "GPT2Tokenizer"}),
    "qwen2": (lambda folder: byte_pairs(folder, ["<|endoftext|>"]), {"tokenizer_class": "Qwen2Tokenizer"}),
    "llama": (llama, {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "chat_template": CHAT_TEMPLATE}),
    "t5": (
        lambda folder: sentence_pieces(folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1),
        {"tokenizer_class": "T5Tokenizer", "extra_ids": 4, "clean_up_tokenization_spaces": True},
    ),
    "marian": (marian, {"tokenizer_class": "MarianTokenizer"}),
    "marian-separate": (
        lambda folder: marian(folder, separate=True),
        {"tokenizer_class": "MarianTokenizer", "separate_vocabs": True},
    ),
}


def write_vocabulary(name, folder):
    write, config = RECIPES[name]
    write(folder)
    (folder / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8")
