"""Rankers: how architectures are scored."""
