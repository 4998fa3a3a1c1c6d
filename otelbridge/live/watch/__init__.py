"""Following running sessions into the outbox, for `watch` and for hooks."""
