"""The work that one run does: ranking, forgetting in sequence, or training architectures alone."""
