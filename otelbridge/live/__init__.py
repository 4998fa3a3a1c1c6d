"""Sessions that are still running: `watch`, hooks and `serve`."""
