"""The poems: their clauses, their form, and which are held out."""

import re
from pathlib import Path

HELD_OUT = 1000  # poems, for validation and again for the test

# The openings of poems that Chinese schools teach.
WELL_KNOWN = """
    床前明月光 春眠不觉晓 白日依山尽 锄禾日当午 春种一粒粟 红豆生南国 空山不见人 独坐幽篁里 千山鸟飞绝
    松下问童子 向晚意不适 离离原上草 好雨知时节 国破山河在 空山新雨后 城阙辅三秦 故人具鸡黍 慈母手中线
    众鸟高飞尽 月黑雁飞高 移舟泊烟渚 海上生明月 单车欲问边 岱宗夫如何 朝辞白帝彩云间 日照香炉生紫烟
    故人西辞黄鹤楼 李白乘舟将欲行 天门中断楚江开 两个黄鹂鸣翠柳 月落乌啼霜满天 清明时节雨纷纷 远上寒山石径斜
    千里莺啼绿映红 独在异乡为异客 渭城朝雨浥轻尘 秦时明月汉时关 寒雨连江夜入吴 葡萄美酒夜光杯 黄河远上白云间
    少小离家老大回 碧玉妆成一树高 朱雀桥边野草花 君问归期未有期 天街小雨润如酥 风急天高猿啸哀 相见时难别亦难
    锦瑟无端五十弦
""".split()  # noqa: SIM905


def clauses(poem: str) -> list[str]:
    return re.findall("[^，。？！；]+", poem)


def first_four_lines(poems: list[str]) -> list[str]:
    return [
        *dict.fromkeys(found[0] for poem in poems if (found := re.match("(?:[^，。？！；]+[，。？！；]){4}", poem)))
    ]


def is_regular(poem: str) -> bool:
    """All its clauses have five characters, or all have seven."""
    return {*map(len, clauses(poem))} in ({5}, {7})


def is_well_known(poem: str) -> bool:
    return clauses(poem)[0] in WELL_KNOWN


def split_poems(data: Path) -> dict[str, list[str]]:
    """The file is shuffled, so its end is a fair sample. Well-known poems are always trained on."""
    poems = (data / "poems/tang.txt").read_text(encoding="utf-8").split()
    others = [poem for poem in poems if not is_well_known(poem)]
    return {
        "train": [*filter(is_well_known, poems), *others[: -2 * HELD_OUT]],
        "valid": others[-2 * HELD_OUT : -HELD_OUT],
        "test": others[-HELD_OUT:],
    }
