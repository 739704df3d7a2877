"""Training and evaluation. One loop serves six tasks.

run.py          `train`, from the user's file to the finished folder; start here
objectives/     what each task asks the model to predict, and how that is scored
planning.py     the model and settings that a run begins with
recipe.py       the size and settings that suit the data and the time
scratch.py      a new model; adapting.py, one made from a checkpoint
feeds.py        which examples each step gets
step.py         one update; optimisers.py, fused.py, kernels.py and dropout.py serve it
loop.py         step after step, until the time is up
supervisor.py   validation, saves and interruptions
team.py         several processes
folder.py       what a run keeps on disk
display.py      what the user sees meanwhile; report.py, afterwards
evaluation.py   `evaluate`
"""
