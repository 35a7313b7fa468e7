"""Keyframes, sessions and the file that keeps them."""
