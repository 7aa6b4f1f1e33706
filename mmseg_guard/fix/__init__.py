"""`fix`: plan the repairs that findings propose, write them to a new folder, and record them."""
