"""Scores of architectures, and metrics of those scores."""
