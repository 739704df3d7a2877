"""Choosing tokens: greedy, sampling, speculative decoding and beams, over any engine."""
