"""The DARTS space: a normal and a reduction cell, each with four states that sum two operations."""
