"""Choosing tokens: greedy, sampling and beams, over any engine."""
