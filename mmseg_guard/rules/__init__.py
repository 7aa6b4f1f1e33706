"""One module per code. Rules are pure: facts in, findings out, no I/O. Modules named `_*` are shared helpers."""
