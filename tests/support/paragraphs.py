"""Model-written paragraphs, each as its sentences."""

_ENGLISH = """
Dr. Li arrived at 3 p.m. on Jan. 5.|He paid $3.50 for tea.|Was it good?|Yes!
The museum opens at 9 a.m.|Tickets cost ten dollars.|Children get in free.
Mr. and Mrs. Smith live on Baker St. in London.|They have two cats.|Neither likes milk.
She said, "I am tired.|I want to go home."|Then she left.
"Where are you going?" he asked.|"To the market," she said.|He followed her.
The U.S. economy grew by 2.5% last year.|Prices rose too.|Wages did not.
I moved to the U.S.|My sister stayed in China.|We talk every week.
Bring fruit, e.g. apples or pears.|Do not bring meat.|The kitchen is small.
Visit www.example.com for details.|Write to help@example.com if you have questions.|We answer within a day.
J. K. Rowling wrote seven books.|They sold very well.|Films followed.
Wait... what happened?|I thought the train had left.|It is still here.
i woke up late.|the bus was gone.|i walked to school.
I like coffee.|My brother likes tea.|Our mother drinks only water.
See Fig. 3 for the results.|The error is below 0.01.|This agrees with Wang et al. and with our earlier work.
Version 2.1.3 is out.|It fixes two bugs.|Please update today.
The meeting is in room No. 5.|Prof. Chen will speak first.|Lunch is at noon.
He bought pens, paper, etc.|Then he went to class.|The teacher was late.
What a day!|First it rained.|Then it snowed!|Can you believe it?
The test is hard (most students fail it).|You should start early.|Ask for help if you need it.
My phone is broken.|(I dropped it yesterday.)|I need a new one.
Water boils at 100 degrees.|It freezes at zero.|Ice floats on water.|Steam is hot.
Note: the library is closed on Monday.|Return your books before then.|Thank you.
Apple Inc. sells phones.|It was founded in 1976.|Its office is in California.
It’s late.|Don’t wake the baby.|“Good night,” she whispered.
The score was 3-2.|Our team won.|Everyone was happy.|We sang all night.
Paris is the capital of France.[1]|It lies on the Seine.[2]|Two million people live there.
He got a Ph.D. in physics.|Now he teaches at a school.|His students love him.
Cut the onions.|Fry them for 5 min.|Add the rice.|Stir well.
I am sorry!!|I forgot your birthday.|Will you forgive me?!
Tom is 1.85 m tall.|He weighs 80 kg.|He plays basketball.|He trains every day.
"""
_CHINESE = """
今天天气很好。|我们去公园吧。|你带水了吗？
他说：“我很累。|我想回家。”|然后他走了。
这本书3.5元。|太便宜了！|我买了两本。
你是谁？|你从哪里来？|你要去哪里？
我很累.|他很忙.|我们回家吧
下雨了……|我没有带伞。|怎么办？
“你好！”|她笑了。|我也笑了。
我喜欢《你好！李焕英》这部电影。|它很感人。|我哭了。
我有一个iPhone。|它很贵。|我很喜欢它。
早上我喝咖啡；|晚上我喝茶。|周末我喝酒。
太好了！！！|我们赢了！|大家都很高兴。
明天考试。|我还没复习。|今晚不能睡了。
妈妈在做饭。|爸爸在看报。|弟弟在玩游戏。|我在写作业。
请打开报告.docx。|第二页有错。|请改正。
气温是36.5度。|天很热。|多喝水。
他问：“你吃饭了吗？”|我说：“还没有。”|我们就去了饭馆。
我住在北京。|北京很大。|人很多。|车也很多。
你好吗?|我很好!|谢谢你.
这是我的猫（它叫小白）。|它三岁了。|它喜欢鱼。
火车八点开。|我们七点出发。|别迟到。
我不知道。|也许他知道。|你去问他吧。
她是老师。|她教英语。|学生们都喜欢她。
手机没电了。|你有充电器吗？|借我用一下。
春天来了。|花开了。|鸟在唱歌。
我想学开车。|可是我没有时间。|明年再说吧。
他生病了。|医生让他休息。|他在家睡觉。
真的吗？！|我不相信。|你在开玩笑。
我爱我的家。|我家有四个人。|我们很幸福。
商店关门了。|我们来晚了。|明天再来。
他喊着“救命！”，跑了出去。|没有人听见。|天黑了。
"""

ENGLISH, CHINESE = ([line.split("|") for line in text.strip().splitlines()] for text in (_ENGLISH, _CHINESE))
