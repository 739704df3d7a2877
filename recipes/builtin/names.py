"""Swapping common names and places into the pairs, which have few of their own. The lists are model-written."""

import random
import re

Pair = tuple[str, str]  # Chinese and English


def _pairs(text: str) -> list[Pair]:
    return [(chinese, english) for chinese, _, english in (item.strip().partition(" ") for item in text.split(","))]


PLACES = _pairs("""
    北京 Beijing, 上海 Shanghai, 广州 Guangzhou, 深圳 Shenzhen, 天津 Tianjin, 重庆 Chongqing, 南京 Nanjing,
    杭州 Hangzhou, 武汉 Wuhan, 成都 Chengdu, 西安 Xi'an, 苏州 Suzhou, 长沙 Changsha, 青岛 Qingdao, 厦门 Xiamen,
    大连 Dalian, 昆明 Kunming, 沈阳 Shenyang, 哈尔滨 Harbin, 郑州 Zhengzhou, 济南 Jinan, 合肥 Hefei, 福州 Fuzhou,
    桂林 Guilin, 拉萨 Lhasa, 香港 Hong Kong, 澳门 Macau, 台北 Taipei, 四川 Sichuan, 云南 Yunnan, 广东 Guangdong,
    山东 Shandong, 海南 Hainan, 东京 Tokyo, 大阪 Osaka, 京都 Kyoto, 首尔 Seoul, 曼谷 Bangkok, 伦敦 London,
    巴黎 Paris, 柏林 Berlin, 罗马 Rome, 莫斯科 Moscow, 马德里 Madrid, 维也纳 Vienna, 开罗 Cairo, 纽约 New York,
    波士顿 Boston, 芝加哥 Chicago, 华盛顿 Washington, 洛杉矶 Los Angeles, 旧金山 San Francisco, 多伦多 Toronto,
    悉尼 Sydney, 中国 China, 日本 Japan, 韩国 Korea, 美国 America, 法国 France, 德国 Germany, 意大利 Italy,
    西班牙 Spain, 俄罗斯 Russia, 加拿大 Canada, 澳大利亚 Australia, 印度 India, 巴西 Brazil, 墨西哥 Mexico,
    埃及 Egypt, 泰国 Thailand, 越南 Vietnam, 新加坡 Singapore, 瑞士 Switzerland, 新西兰 New Zealand""")
MEN = _pairs("""
    汤姆 Tom, 约翰 John, 杰克 Jack, 大卫 David, 彼得 Peter, 迈克 Mike, 保罗 Paul, 乔治 George, 亨利 Henry, 鲍勃 Bob,
    吉姆 Jim, 托尼 Tony, 马克 Mark, 詹姆斯 James, 威廉 William, 小明 Xiaoming, 小刚 Xiaogang, 小强 Xiaoqiang,
    小华 Xiaohua, 李明 Li Ming, 李华 Li Hua, 李雷 Li Lei, 李白 Li Bai, 张伟 Zhang Wei, 张三 Zhang San, 李四 Li Si,
    王强 Wang Qiang, 王伟 Wang Wei, 刘洋 Liu Yang, 陈杰 Chen Jie""")
WOMEN = _pairs("""
    玛丽 Mary, 安娜 Anna, 露西 Lucy, 莉莉 Lily, 爱丽丝 Alice, 艾米 Amy, 琳达 Linda, 苏珊 Susan, 海伦 Helen, 凯特 Kate,
    南希 Nancy, 珍妮 Jenny, 小红 Xiaohong, 小丽 Xiaoli, 小芳 Xiaofang, 小美 Xiaomei, 王芳 Wang Fang, 李娜 Li Na,
    张敏 Zhang Min, 刘静 Liu Jing, 韩梅梅 Han Meimei""")


def names_in(pair: Pair, names: list[Pair]) -> list[Pair]:
    """Those that both sides have equally often. 日本人 and Japanese are not 日本 and Japan."""
    chinese, english = pair
    return [
        name
        for name in names
        if name[0] in chinese and chinese.count(name[0]) == len(re.findall(rf"\b{name[1]}\b", english))
    ]


def swap_names(pair: Pair, draw: random.Random) -> Pair:
    """A man's name for a man's and a woman's for a woman's, so that he and she stay right."""
    chinese, english = pair
    for names in (PLACES, MEN, WOMEN):
        found = names_in(pair, names)
        unused = [name for name in names if name[0] not in pair[0]] if found else []
        for old, new in zip(found, draw.sample(unused, len(found)), strict=True):
            chinese, english = chinese.replace(old[0], new[0]), re.sub(rf"\b{old[1]}\b", new[1], english)
    return chinese, english
