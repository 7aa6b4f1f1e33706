"""`mmseg-guard run`, `train` and `test`: a training or testing script, with the guard added."""
