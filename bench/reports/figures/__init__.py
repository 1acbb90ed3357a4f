"""Figures, drawn with matplotlib only when a format shows them."""
