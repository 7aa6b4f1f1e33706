"""Reading and measuring: files, datasets, the machine. Nothing here judges."""
