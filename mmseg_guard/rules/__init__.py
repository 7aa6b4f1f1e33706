"""Facts in, findings out, no I/O. config/, data/, failures/ and system/ hold one module per code."""
