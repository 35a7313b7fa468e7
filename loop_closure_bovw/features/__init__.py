"""From an image to corners and descriptors."""
