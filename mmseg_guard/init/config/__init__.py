"""The settings and the text of the config that `init` writes."""
