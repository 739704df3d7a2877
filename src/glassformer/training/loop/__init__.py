"""The training loop (steps.py), its one update of the weights (update.py), and what serves those."""
