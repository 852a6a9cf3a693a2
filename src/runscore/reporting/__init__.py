"""Results for people: a self-contained page, and a table in notebooks."""
