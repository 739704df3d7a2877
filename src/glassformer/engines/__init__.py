"""What runs a model. Tasks and decoding are written once, against interface.py.

pytorch.py      runs nn/ itself, on any device; runner.py calls it, with or without fused kernels
whole_text.py   the same for a network with modules of the user's own; edited.py, for a call with edits
graph.py        the same with a cache of fixed size, and a step that a GPU replays
program.py      the model's second statement: a flat list of instructions, as plain data
cpu/            compiles that for the CPU at hand
runtime.py      chooses among them
"""
