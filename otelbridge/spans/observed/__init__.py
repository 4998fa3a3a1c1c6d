"""What `otelbridge run` saw, put on the calls that did it."""
