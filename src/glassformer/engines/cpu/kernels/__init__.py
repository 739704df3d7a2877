"""The code behind each instruction. Numba compiles it, and is imported only for that.

step.py goes through the instructions, and calls a kernel for each task: kernel(instruction, pass, task, scratch).
"""
