"""Names and rules: errors, dtypes, devices, layouts and limits. Nothing here holds an array."""
