"""`mmseg-guard demo`: generated data, and the steps from a halt to a run that learns."""
