"""OpenAI's API, for other programs. It never imports PyTorch unless the model runs on it."""
