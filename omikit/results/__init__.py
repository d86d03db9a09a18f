"""A finished run: its directory, manifest and tables."""
