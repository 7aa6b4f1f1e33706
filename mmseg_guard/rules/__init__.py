"""Facts in, findings out, no I/O. Each folder but shared/ holds one module per code."""
