"""Seeing inside: traces, edits, the heads that matter, and attention by hand."""
