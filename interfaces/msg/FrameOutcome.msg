# What became of one processed image.

std_msgs/Header header  # that of the image
Frame frame
uint32 features
bool stored             # as a keyframe
bool loop
bool followed           # the loop comes from the frame before, by optical flow, with no search
string stage            # that refused it; empty for a loop
string reason           # with the measured value and the parameter
Candidate[] candidates  # the most confident first
float64 latency         # seconds from receipt to this outcome
