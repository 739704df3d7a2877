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

LONG_ENGLISH = (
    "The library at the end of our street closed for repairs last spring, after a storm had lifted part of its "
    "roof. For three months the books stood in boxes in the school gym, and the librarian drove a van from village "
    "to village so that nobody would have to stop reading. She soon noticed that people borrowed differently when "
    "they could not wander between the shelves. Farmers asked for novels, children asked for atlases, and one "
    "retired judge worked his way through every book on beekeeping that the county owned. When the builders had "
    "finished, the council wanted to sell the van, since it cost about 4,000 pounds a year to run. More than two "
    "hundred people came to the meeting in July to object. They argued that the nearest bus stop was miles from "
    "many homes, that winter made the lanes dangerous, and that the weekly visit was the only conversation some of "
    "their neighbours had. The vote was close, but the van stayed. It now goes out on Tuesdays and Fridays, "
    "carrying a kettle as well as its shelves, and the judge sells honey from the passenger seat. Nobody planned "
    "any of this; it took a hole in the roof to show what the town had been missing."
)
LONG_CHINESE = (
    "去年春天，一场大风掀掉了图书馆的半个屋顶。修理期间，管理员每天开着小货车到附近的村子送书。"
    "她很快发现，人们不能在书架之间闲逛时，借的书也不一样了：农民要小说，孩子要地图，"
    "一位退休的法官读完了全县所有关于养蜂的书。房子修好以后，镇上打算把车卖掉，两百多人赶来开会表示反对。"
    "他们说，冬天山路难走，对有些老人来说，这是一周里唯一能跟人聊天的机会。最后，那辆车留了下来。"
)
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
