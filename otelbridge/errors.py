"""Faults that a person can act on. Each prints as one line, without a traceback."""


class OtelbridgeError(Exception):
    """Input was refused or spans were not delivered. The command exits 1."""


class SettingError(OtelbridgeError):
    """A flag, variable or configuration value is wrong. The command exits 2."""
