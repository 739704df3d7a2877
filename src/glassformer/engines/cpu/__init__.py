"""The compiled engine: it runs a program on the CPU at hand, and knows nothing else of the model.

engine.py      texts in, vectors and logits out; pages.py is its key-value cache
embedding.py   runs the instructions that read tokens, in NumPy
assembly.py    turns the others into records, with their weights packed (packing.py)
step.py        the one compiled function, which runs such records on all threads
kernel_cache.py, packing_cache.py                     keep that function, and int8 weights, on disk
matmul.py, rowwise.py, attention.py, experts.py, quantising.py    the kernels behind the instructions
tile.py, vectors.py, intrinsics.py                    the few pieces written in LLVM's own terms
layout.py      how records, weights and the cache lie in memory

Tokens of many texts stand side by side as the rows of one work array, so nothing is padded. A row's
sums run in the same order whatever its neighbours, so its result does not depend on the batch.
"""
