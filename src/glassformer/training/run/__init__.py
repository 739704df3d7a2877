"""A run and its folder. train.py leads through it; supervisor.py validates and saves."""
