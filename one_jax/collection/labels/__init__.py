"""Labels from folders and spreadsheets, and those that a person typed."""
