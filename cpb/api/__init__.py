"""One function for each command. They are the Python API, and the commands call them."""
