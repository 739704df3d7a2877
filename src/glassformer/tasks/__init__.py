"""The jobs that a model does: text in, an answer out, through any engine."""
