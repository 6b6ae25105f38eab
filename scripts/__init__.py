"""The checks and the build steps that the Makefile and .ci/ run."""
