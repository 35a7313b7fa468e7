"""From two views to proof that they agree, and the pose between them."""
