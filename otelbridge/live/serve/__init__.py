"""`otelbridge serve`: records from a Collector to the inbox, through the core, and to the outbox."""
