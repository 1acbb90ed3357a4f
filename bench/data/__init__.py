"""Images and ground truth: finding, fetching, checking and reading them."""
