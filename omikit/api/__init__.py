"""The public functions, each of which composes the layers below."""
