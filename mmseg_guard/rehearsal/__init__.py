"""Trying a run before it starts: the rehearsal of `check`, and the first validation of the hook."""
