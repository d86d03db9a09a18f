"""Reads a table of results that was made elsewhere."""
