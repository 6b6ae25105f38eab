"""The fuzz targets in C++, and the command that runs them."""
