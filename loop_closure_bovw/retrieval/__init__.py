"""From descriptors to the keyframes that may show the same place."""
