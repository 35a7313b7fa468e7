# A keyframe that was checked by geometry.

Frame match
float64 confidence
float64 similarity
uint32 matches
uint32 inliers
string recogniser  # "corners" or "network"
