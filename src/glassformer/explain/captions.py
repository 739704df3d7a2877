"""The words in figures, in each language."""

from collections.abc import Iterable

from glassformer.text.script import has_chinese

CAPTIONS = {
    "en": {
        "encoder": "encoder attention, layer {layer}, head {head}",
        "decoder": "decoder attention, layer {layer}, head {head}",
        "cross": "cross attention, layer {layer}, head {head}",
        "edited": " (edited)",
        "given": " (the output was given)",
        "query": "query",
        "key": "key",
        "weight": "weight",
        "layer": "layer {}",
        "head": "head {}",
        "lens": "{}: the answer after each layer",
        "lens note": "Under each token that was read: the likeliest answer there, and its probability.",
        "heads": "{}: the metric, with one head from the source",
        "layers": "{}: the metric, with one vector from the source",
        "patching note": "Unpatched, it is {}; on the source, {}. Purple is a rise, orange a fall.",
    },
    "zh": {
        "encoder": "编码器注意力，第 {layer} 层第 {head} 头",
        "decoder": "解码器注意力，第 {layer} 层第 {head} 头",
        "cross": "交叉注意力，第 {layer} 层第 {head} 头",
        "edited": "（经过改动）",
        "given": "（输出是给定的）",
        "query": "查询",
        "key": "键",
        "weight": "权重",
        "layer": "第 {} 层",
        "head": "第 {} 头",
        "lens": "{}：每一层之后的答案",
        "lens note": "每个读入的词元下面，是该位置最可能的答案及其概率。",
        "heads": "{}：每次换入来源文本的一个头，指标变成多少",
        "layers": "{}：每次换入来源文本的一个向量，指标变成多少",
        "patching note": "不替换时是 {}，在来源文本上是 {}。紫色表示上升，橙色表示下降。",
    },
}


def languages_for(texts: Iterable[str]) -> list[str]:
    """That of the texts comes first."""
    return ["zh", "en"] if any(map(has_chinese, texts)) else ["en", "zh"]
