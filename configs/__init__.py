"""Presets. Each states only how it differs from the defaults in ctsearcher_jax.config."""
