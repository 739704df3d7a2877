"""Training and evaluation. One loop serves nine tasks.

run/            `train`, from the user's file to the finished folder: validation, saves and the report. Start here
setup/          the model that a run begins with: a new one, or one made from a checkpoint
objectives/     what each task asks the model to predict, and how that is scored
loop/           batches, one update of the weights, and step after step until the time is up
recipe.py       the size and settings that suit the data and the time; options.py, what the user says
evaluation.py   `evaluate`; analysis.py, where the model errs; label_numbers.py, for a file that numbers its labels
"""
