"""Finding, reading and writing checkpoints in the layout of `transformers`."""
