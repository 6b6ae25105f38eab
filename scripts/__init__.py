"""The steps that install, build and lint."""
