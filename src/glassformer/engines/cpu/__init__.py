"""The compiled engine: it runs a program on the CPU at hand, and knows nothing else of the model.

engine.py        texts in, vectors and logits out; pages.py is its key-value cache
embedding.py     runs the instructions that read tokens, in NumPy
assembly.py      turns the others into records, with their weights packed (packing.py) as a precision says (recipes.py)
outliers.py      finds the few channels that rounding must spare
passes.py        takes rows through such records, on all threads (threads.py)
kernels/         the code behind each instruction, in Numba's Python
products/        the weight formats, the CPUs' instruction sets, and the inner loops written for each pair
linking.py       finds each of those functions, compiling it if need be
machine_code.py, packing_cache.py    keep that code, and rounded weights, on disk
layout.py        how records, weights and the cache lie in memory

Tokens of many texts stand side by side as the rows of one work array, so nothing is padded. A row's
sums run in the same order whatever its neighbours, so its result does not depend on the batch.
"""
