"""From a query and the map to a verdict. Only `Session` changes, and only when told to."""
