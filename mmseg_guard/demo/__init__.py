"""`mmseg-guard demo`: generated data, and the story from a halt to a run that learns."""
