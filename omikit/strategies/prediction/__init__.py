"""The built-in strategies of the prediction task."""
