"""The papers' maths in `jax.numpy` alone: it composes with every JAX transformation."""
