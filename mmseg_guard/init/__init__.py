"""`mmseg-guard init`: from a dataset as it was downloaded to a first config."""
