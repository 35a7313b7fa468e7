"""Patch data sets in the Brown format, and the descriptor learnt from them."""
