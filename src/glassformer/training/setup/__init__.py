"""The model and the recipe that a run begins with."""
