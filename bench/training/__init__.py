"""Batches, schedules and the training loop."""
