"""Text to token ids and back: tokenizers, readable labels, offsets and chat templates."""
