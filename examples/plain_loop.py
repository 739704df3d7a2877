"""Train a Transformer on the times table in a plain PyTorch loop, then talk to it: `python examples/plain_loop.py`."""

import sys

import torch
import torch.nn.functional as F

import glassformer as gf

DIGITS = "零一二三四五六七八九"
STEPS = 500
NO_ANSWER = -100  # cross_entropy skips it


def spell(number: int) -> str:
    """56 -> 五十六"""
    tens, ones = divmod(number, 10)
    return (DIGITS[tens] * (tens > 1) + "十") * (tens > 0) + DIGITS[ones] * (ones > 0)


torch.manual_seed(0)
poet = gf.load("poet")  # only its tokenizer is borrowed
facts = {f"{DIGITS[a]}乘{DIGITS[b]}是多少？": f"{spell(a * b)}。" for a in range(1, 10) for b in range(1, 10)}

# At each token the answer is the next one. Padding goes on the right, where no real token of a decoder can see it.
rows = [torch.tensor(poet.tokenize(question + answer).ids) for question, answer in facts.items()]
ids = torch.nn.utils.rnn.pad_sequence([row[:-1] for row in rows], batch_first=True)  # [B, T]
answers = torch.nn.utils.rnn.pad_sequence([row[1:] for row in rows], batch_first=True, padding_value=NO_ANSWER)

spec = gf.Spec(vocabulary=poet.spec.vocabulary, width=64, heads=4, decoder_layers=2, context=32, tied_head=False)
network = gf.Transformer(spec, engine="readable")  # so a change to a formula in nn/ shows here
optimiser = torch.optim.AdamW(network.parameters(), lr=0.004)
scheduler = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, total_iters=STEPS)

for step in range(STEPS):
    batch = torch.randint(len(ids), (32,))
    logits = network(ids[batch])  # [B, T, V]
    loss = F.cross_entropy(logits.flatten(0, 1), answers[batch].flatten(), ignore_index=NO_ANSWER)
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimiser.step()
    scheduler.step()
    if step % 100 == 0:
        print(f"step {step}: loss {loss.item():.2f}")  # it never reaches 0, since nothing foretells the question

model = poet.with_network(network)  # model.trace and model.save work too
written = model.generate(list(facts), max_tokens=4, stop="。")
right = sum(f"{ours}。" == answer for ours, answer in zip(written, facts.values(), strict=True))
print(f"It knows {right} of {len(facts)}. Ask it, as in 七乘八是多少？ An empty line ends the talk.")

while question := sys.stdin.readline().strip():
    print(model.generate(question, max_tokens=4, stop="。"))
