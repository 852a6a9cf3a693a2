"""Live predictions: the join with late labels, alerts, and the way in from other processes."""
