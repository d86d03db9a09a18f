"""Stores fits, and decides which of them a run may reuse."""
