"""The one planner from stored value to class. `fix` and `init` carry out its plan, and each `help:` is worded from it.

Start at ``planner.read_meaning``.
"""
