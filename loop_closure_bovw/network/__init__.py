"""The second recogniser: patches of a pretrained network, for changed light and season."""
