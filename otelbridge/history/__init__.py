"""The history index, and the questions that `sessions`, `usage` and `blame` ask of it."""
