"""Texts for tests, written for this project or taken from the course's own examples."""

ENGLISH = [
    "The cat sat on the mat, and the dog didn't mind.",
    "A model reads every word of a sentence at the same time.",
    "Mary Smith has worked in Beijing since 2024; she loves it there!",
    "Why does the quick brown fox jump over 12 lazy dogs?",
    "Each head asks its own question, and gathers the answers by weight.",
    "We put an apple on the table because it was round.",
]
CHINESE = [
    "我把苹果放在桌子上，它很圆",
    "小明很聪明，他总是能够快速理解复杂的数学问题。",
    "床前明月光，疑是地上霜。举头望明月，低头思故乡。",
    "我2024年在北京工作，我爱北京。",
]
CORPUS = ENGLISH + CHINESE

LONG_ENGLISH = " ".join(f"{ENGLISH[n * 5 % 6]} Line {n}." for n in range(18))
LONG_CHINESE = "".join(CHINESE[n * 3 % 4] for n in range(9))
# Short and long, in both languages: an uneven batch.
MIXED = ["The cat sat on", CHINESE[0], LONG_ENGLISH, LONG_CHINESE, "Hi"]

AWKWARD = [
    "  Spaces   everywhere  123 \n\n4\t½ ",
    "Café naïve ﬁsh Ｆｕｌｌ－ｗｉｄｔｈ e\u0301",
    "😀 emoji 👨‍👩‍👧 and 𠮷野家",
    "UPPER lower MiXeD it's they'll",
    "a</s> b <s>c<pad> [SEP] [CLS] <|endoftext|> <extra_id_0> <unk>x",
    "zero\u200bwidth\u00a0and\u3000spaces\r\n",
]
