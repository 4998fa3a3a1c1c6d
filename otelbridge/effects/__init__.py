"""What tool calls and shell commands touched, and how they failed. No file, socket or clock."""
