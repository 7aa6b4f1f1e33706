"""The rules on the plan of a run: its weights, its schedule, its resuming and its test."""
