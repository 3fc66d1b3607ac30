"""The `one-jax` command: argument parsing and printing, one file a command."""
