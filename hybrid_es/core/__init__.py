"""Values and small helpers that every other folder shares."""
