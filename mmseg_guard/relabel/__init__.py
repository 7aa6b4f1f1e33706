"""What stored values mean. `fix` plans from this, and the help of `check` and of the hook is worded from it."""
