"""The commands. Each imports what it needs, so that help and errors come at once."""
