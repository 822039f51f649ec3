"""The command line: options in, rendered results out. No logic lives here."""
