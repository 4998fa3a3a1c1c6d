"""Sessions at rest to a backend or a file."""
