"""Reads a table of any supported format."""
