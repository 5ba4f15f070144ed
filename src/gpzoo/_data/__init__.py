"""The user's x and y as floats: columns, labels, dates and time zones."""
