"""What several rules share. No module here has a code of its own."""
