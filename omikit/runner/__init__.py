"""Computes a study's missing fits, and turns the store into result tables."""
