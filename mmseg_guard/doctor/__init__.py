"""`mmseg-guard doctor`: the cause of a crash, from a log (log_file.py) or from this machine (machine.py)."""
