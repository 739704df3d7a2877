"""Small files, in Chinese and English, whose pattern a tiny model learns in seconds."""

import json
import random

NUMBERS = dict(zip("一二三四五六", ["one", "two", "three", "four", "five", "six"], strict=True))
PEOPLE, PLACES = ["小明", "李华", "王小二"], ["北京", "上海", "乌鲁木齐"]
VERSE = "床前明月光，疑是地上霜。举头望明月，低头思故乡。"


def _record(task, draw):
    numerals = "".join(draw.choices(list(NUMBERS), k=draw.randint(1, 4)))
    if task in ("lm", "mlm"):
        return VERSE
    if task == "translate":
        return f"{numerals}\t{' '.join(NUMBERS[one] for one in numerals)}"
    if task == "classify":
        word, label = draw.choice([("很好", "good"), ("太差", "bad")])
        return f"{numerals}号房间{word}\t{label}"
    if task == "entities":
        parts = [(numerals + "月", "O"), (draw.choice(PEOPLE), "PER"), ("去了", "O"), (draw.choice(PLACES), "LOC")]
        return "".join(
            f"{character} {'' if kind == 'O' else 'I-' if at else 'B-'}{kind}\n"
            for text, kind in parts
            for at, character in enumerate(text)
        )
    if task == "embed":
        words = draw.choices([*PEOPLE, *PLACES], k=2)
        is_alike = (words[0] in PEOPLE) == (words[1] in PEOPLE)
        return f"{numerals}月的{words[0]}\t这就是{words[1]}了\t{int(is_alike)}"
    if task == "answer":
        person, before = draw.choice(PEOPLE), "".join(draw.choices(list(NUMBERS), k=draw.randint(1, 30)))
        return json.dumps(
            {"question": "谁去了？", "context": f"{before}月{person}去了{draw.choice(PLACES)}。", "answer": person}
        )
    if task == "prefer":
        return json.dumps({"prompt": f"{numerals}，你是谁？", "chosen": "I am Glass.", "rejected": "I am a cat."})
    turns = [("user", f"{numerals}，你是谁？"), ("assistant", "I am Glass.")]
    return json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]})


def write_file(task, folder, records=300, seed=0):
    draw = random.Random(seed)
    suffix = "tsv" if task in ("translate", "classify", "embed") else "txt"
    suffix = "jsonl" if task in ("chat", "answer", "prefer") else suffix
    path = folder / f"{task}-{seed}.{suffix}"
    path.write_text("\n".join(_record(task, draw) for _ in range(records)) + "\n", encoding="utf-8")
    return path
