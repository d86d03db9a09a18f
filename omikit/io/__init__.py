"""Input and output of tables.

``tables`` reads a user's table of any format, ``omics`` joins omics matrices by id, ``results`` imports
results that were computed elsewhere, and ``csv`` encodes and decodes omikit's own CSV files.
Importing this package does not import pandas.
"""

from omikit.io.tables.reader import read_table

__all__ = ["read_table"]
