"""Reading the plan of a run, from its config or from its built runner: its weights, its schedule and its resuming."""
