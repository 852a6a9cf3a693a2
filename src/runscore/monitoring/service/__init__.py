"""What `runscore watch` puts around a monitor: its sources, its journal and its server."""
