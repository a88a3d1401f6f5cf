"""What can go wrong with settings. No message holds a value that could be a secret."""


class SettingsError(Exception):
    """The message names the source, the line where there is one, the key and the cause."""


class VersionConflict(SettingsError):
    """The settings file has changed since the client that wants to write it last read it."""
