"""Work on recordings: replay, evaluation, tuning, the report, places and the pose graph."""
