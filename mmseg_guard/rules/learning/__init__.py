"""Rules about how a run learns. The hook and `doctor` give them the same facts."""
