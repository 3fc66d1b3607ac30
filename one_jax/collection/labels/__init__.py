"""Labels: from folders, keywords and spreadsheets, typed or accepted, and on their way out."""
