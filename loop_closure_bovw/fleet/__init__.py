"""What robots and their server exchange, free of ROS and of clocks.

A robot's `Member` makes reports from its own map, and the `Server` answers each. Whoever carries
them may lose or repeat any, as long as the others keep their order.
"""

REPORTS_TOPIC, REPLIES_TOPIC = "/loop_closure_server/reports", "/loop_closure_server/replies"
