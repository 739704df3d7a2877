"""The fast path: the same model as `nn/`, compiled for the CPU at hand.

    program.py    writes a Spec as a list of instructions, and packs the weights (packing.py)
    step.py       the one compiled function, which runs such a list on all threads
    kernel_cache.py, packing_cache.py    keep that function, and int8 weights, on disk
    matmul.py, rowwise.py, attention.py, quantising.py    the kernels behind the instructions
    tile.py, vectors.py, intrinsics.py                    the few pieces written in LLVM's own terms
    layout.py     how instructions, weights and the cache lie in memory
    pages.py      the key-value cache
    engine.py     texts in, vectors and logits out

Tokens of many texts stand side by side as the rows of one work array, so nothing is padded. A row's
sums run in the same order whatever its neighbours, so its result does not depend on the batch.
"""
