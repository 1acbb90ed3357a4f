"""The network after the search: opened, retrained and exported."""
