"""`mmseg-guard doctor`: the cause of a crash, from a log or from this machine."""
