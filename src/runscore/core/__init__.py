"""The accumulator: its settings, its schema, its two routes for rows, and its stored state."""
