"""Files, folders and DataFrames, as documents."""
