"""Claims about Transformers, put to the test. Each experiment is a module with a function `run`.

memory.py, parallel.py, order.py, peek.py, heads.py, translation.py, experts.py
recurrent.py    the other side: RNN, LSTM and GRU
contest.py      what makes a comparison fair
small.py        the small networks that are compared
bench.py        the time, the seeds and the device that an experiment has
prose.py        real text that needs no file
results.py      what an experiment finds; chart.py draws it
"""

NAMES = ("memory", "parallel", "order", "peek", "heads", "translation", "experts")
USUAL_MINUTES = 5
USUAL_SEEDS = 3
