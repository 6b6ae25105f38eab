"""What needs a GPU to check, as one folder that runs on a bare GPU machine. Make it with `make gpu-bundle`."""
