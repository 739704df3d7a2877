"""Choosing tokens: greedy, sampling, guessing ahead and beams, over any engine."""
