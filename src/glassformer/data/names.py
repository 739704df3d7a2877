"""What the name of a column says about it."""

import re

from glassformer.data.label_studio import ANNOTATED, GIVEN

# For each role, the surest names and then the likely ones.
NAMES = {
    "text": (
        "text texta 文本",
        "sentence review reviewtext content comment body message tweet document paragraphs "
        "内容 评论 评论内容 评价内容 句子 正文",
    ),
    "label": ("label labels 标签", "class category cats sentiment polarity target tag intent topic 类别 分类 情感"),
    "source": ("source src instruction 原文 源文 指令", "input question prompt query user text article 问题 输入"),
    "target": (
        "target tgt trg output 译文",
        "answer answers response completion reply assistant translation translations summary 回答 答案 输出 摘要",
    ),
}
# Two columns that hold a pair of texts.
_PAIRS = (
    "texta+textb sentence1+sentence2 text1+text2 question1+question2 premise+hypothesis query+passage anchor+positive "
    "question+context question+passage question+sentence query+document query+doc query1+query2 sent0+sent1 "
    "sent1+sent2 句子1+句子2 文本1+文本2 问题1+问题2 问题+文章"
)
PAIR_NAMES = [pair.split("+") for pair in _PAIRS.split()]
# The better and the worse of two replies.
PREFERENCE_NAMES = {
    "target": [
        "chosen",
        "responsechosen",
        "chosenresponse",
        "chosenmessages",
        "preferred",
        "preferredoutput",
        "好回答",
        "更好的回答",
    ],
    "second": [
        "rejected",
        "responserejected",
        "rejectedresponse",
        "rejectedmessages",
        "nonpreferredoutput",
        "差回答",
        "较差的回答",
    ],
}
QUERY_NAMES = ("query", "anchor", "question", "messages", "查询", "问题")
# Texts that belong with a query, and texts that do not. A name may end in a number.
POSITIVE_NAME = re.compile(r"(pos|positives?|positive(passages|ctxs|messages|docs?)|正例|正样本)\d*")
NEGATIVE_NAME = re.compile(
    r"((hard)?(neg|negatives?|negative(passages|ctxs|messages|docs?))|rejectedresponse|负例|负样本)\d*"
)
LIST_NAMES = ("tags", "categories", "topics", "genres", "aspects")  # of several labels for each text
# A column of whole numbers with such a name holds amounts, and not the numbers of classes.
AMOUNT_NAME = re.compile(
    r"score|rating|price|cost|amount|salary|points|marks|percent|^age$|similarity"
    r"|[评得总]分|分数|分值|成绩|价格|[单售房总票]价|金额|工资|薪|年龄|相似度|数量|销量"
)
SECOND_NAMES = ("textb", "sentence2", "hypothesis")  # whatever the first is called
SCORE_NAMES = ("score", "similarity", "分数", "相似度", "label", "labels", "标签")
TOKEN_NAMES = ("tokens", "words", "token", "word", "char", "字", "词")
SPAN_NAMES = ("label", "labels", "entities", "spans", "annotations", "nertags", "tags")
TURN_NAMES = ("messages", "conversations", "conversation")

# These show that a row is a header, but not what a column is for.
_OTHER_NAMES = (
    "id index no title date rating score stars system 序号 编号 标题 日期 评分 en zh de fr es ja ko ru cn "
    "english chinese german french spanish japanese korean russian 中文 英文 英语 汉语 德语 法语 日语 "
    "tokens nertags entities spans tags description price 描述 价格 分数 得分 成绩"
)
KNOWN_NAMES = frozenset(
    " ".join([_OTHER_NAMES, *TURN_NAMES, *(names for tiers in NAMES.values() for names in tiers)]).split()
    + [first for first, _ in PAIR_NAMES]
    + PREFERENCE_NAMES["target"]
)

_BOOKKEEPING = re.compile(
    r"(.*[\s_.-])?(id|idx|uid|uuid|guid|index|url|split|fold|annotator)|(?-i:.*[a-z]I[dD])|.*(序号|编号)"
    r"|no\.?|set|subset|unnamed: \d+|(created|updated)_at|lead_time",
    re.IGNORECASE,
)


def plain_name(name: str) -> str:
    """ "Review_Text" and "review text" are one name."""
    return re.sub(r"[\s_\-:：]", "", name).casefold().removeprefix(GIVEN).removeprefix(ANNOTATED)


def is_bookkeeping(name: str) -> bool:
    """Such as "user_id" or "split". But "label_id" holds labels."""
    numbers_labels = plain_name(name).removesuffix("id") in " ".join(NAMES["label"]).split()
    return _BOOKKEEPING.fullmatch(name) is not None and not numbers_labels
