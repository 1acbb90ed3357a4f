"""Leaderboards, tables of effects and figures, made from run folders alone."""
