"""Samplers: which architectures train, and which one is picked."""
