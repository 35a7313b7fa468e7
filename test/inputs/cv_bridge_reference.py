"""Run by the system's Python: messages as JSON in, cv_bridge's pixels as JSON out."""

import json
import sys
from types import SimpleNamespace

from cv_bridge import CvBridge

results = []
for fields, wanted in json.load(sys.stdin):
    message = SimpleNamespace(**fields | {"data": bytes(fields["data"])})
    results.append(CvBridge().imgmsg_to_cv2(message, wanted).tolist())
json.dump(results, sys.stdout)
