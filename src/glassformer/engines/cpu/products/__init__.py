"""Matrix products, written in LLVM's own terms for one weight format and one kind of CPU at a time.

formats.py           how each format is packed and read back; level_search.py finds int4's scales
instruction_sets.py  how each kind of CPU multiplies bytes
tile.py              the loops that bring the two together
conversions.py       rounding the rows, and keeping the cache
vectors.py           helpers for writing all that
"""
