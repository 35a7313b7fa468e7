# From a robot to loop_closure_server: twice a second, and with each frame that it sends.
# A session is named by its token, and a frame by its running number in the session.

uint32 protocol
string robot
string run         # differs for each start of the robot
string link        # as the server last gave it, or empty
uint64 serial      # counts this run's reports
string settings    # JSON: what its features depend on
string pose_frame  # the parameter
string motion      # the parameter, or empty without correct_drift

string[] sessions  # of which it asks how far the server has come
int64[] heard      # the loops of the last reply
uint64 unsent      # keyframes that the server lacks

string reference_session  # the keyframe at which the robot is
int64 reference

string session  # that is being sent
int64 number    # of the frame
int64 after     # the frame that must have been dealt with before it
uint8[] frame   # its features and its part of the pose graph, packed; or empty
