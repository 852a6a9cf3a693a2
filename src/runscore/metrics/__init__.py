"""The catalogue of metrics, the base class of users' own, and suites of them."""
