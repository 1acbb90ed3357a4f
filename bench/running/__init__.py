"""Getting planned runs done: in processes here, in shards, or on a Ray cluster."""
