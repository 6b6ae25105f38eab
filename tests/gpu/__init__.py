"""The GPU tests in C++, and in `checks` the scripts that run them on a GPU machine."""
