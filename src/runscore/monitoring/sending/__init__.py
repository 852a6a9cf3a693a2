"""The client, with which other processes log to a watcher."""
