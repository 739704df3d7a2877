"""Made-up hotel reviews, each with one phrase that decides its label among clauses that do not."""

import random

DECIDING = {
    "差评": ["太吵了", "脏得要命", "非常糟糕", "让人失望", "有股臭味", "破旧不堪"],
    "好评": ["很安静", "干净整洁", "非常满意", "特别舒服", "令人惊喜", "相当贴心"],
}
THINGS = ["空调", "房间", "走廊", "卫生间", "大堂", "电梯", "餐厅"]
ASIDES = ["说实话", "就这样", "上周来出差", "住了两个晚上", "朋友帮忙订的", "在火车站附近", "带着孩子来的", "下午才到"]


def reviews(count, seed, undecided=0):
    """Each as its text, its label, and where its phrase lies. A share may be `undecided`, and have no phrase."""
    draw = random.Random(seed)
    for _ in range(count):
        label = draw.choice(list(DECIDING))
        phrase, clauses = draw.choice(DECIDING[label]), draw.sample(ASIDES, draw.randint(2, 4))
        if undecided and draw.random() < undecided:
            label, phrase = "中评", ""
        clauses.insert(draw.randint(0, len(clauses)), draw.choice(THINGS) + phrase)
        text = "，".join(clauses) + "。"
        yield text, label, range(text.index(phrase), text.index(phrase) + len(phrase))
