"""Add-ons: what happens to the loss, the gradient and the update."""
