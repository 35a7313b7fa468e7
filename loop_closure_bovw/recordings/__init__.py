"""Bags, folders and videos as streams of frames."""
