"""A small renderer that knows true poses and depth, for the demo and for tests."""
