"""`python -m one_jax` is the `one-jax` command."""

from one_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
