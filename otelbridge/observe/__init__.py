"""Running a command, and recording what its processes really do. docs/run.md describes it."""
