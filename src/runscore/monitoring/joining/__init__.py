"""The join of predictions and labels, and its clock, its limits and its views."""
