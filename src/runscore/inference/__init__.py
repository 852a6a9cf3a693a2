"""How sure a result is: confidence intervals, and comparisons of models."""
