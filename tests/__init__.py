"""The tests. Those written in Python run from the repository's root."""
