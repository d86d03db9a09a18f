"""Joins omics matrices and an outcome file by sample id."""
