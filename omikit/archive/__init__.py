"""The ZIP archive from which a reader can check a run and repeat it."""
