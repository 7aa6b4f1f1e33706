"""What a run is, and what we found in it, as records."""
