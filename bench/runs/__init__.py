"""A run's spec, identity, record and folder."""
