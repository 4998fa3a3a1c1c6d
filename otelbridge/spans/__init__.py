"""Session events to settled spans. Nothing here touches a file, socket or clock."""
