"""The Session Report. Spans become steps, steps become a summary and a ledger, and those are shown."""
