"""`mmseg-guard scan` with no class count: what a folder of masks holds."""
