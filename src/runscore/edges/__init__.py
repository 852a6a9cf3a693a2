"""Where accumulators meet the outside: files, other libraries, services and the shell."""
