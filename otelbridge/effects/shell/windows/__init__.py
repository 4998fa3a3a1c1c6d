"""PowerShell and cmd, parsed into the same syntax as Bash, with their words quoted as Bash would."""
