"""Agents' command hooks: installing them, and what runs when one is called."""
