"""Runs fits in worker processes, and validates and scores what they return."""
