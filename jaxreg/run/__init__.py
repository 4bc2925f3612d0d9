"""From checked options and opened data to finished trials."""
