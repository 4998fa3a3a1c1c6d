"""Real agents, as .ci/install-agents provides them."""
