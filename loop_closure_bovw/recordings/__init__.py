"""Bags, folders and videos as streams of frames; the decoding that the node shares."""
