"""Search spaces. Each built-in one has a folder, and nothing outside it knows its edges, operations or strings."""
