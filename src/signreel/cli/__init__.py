"""The command line parses a command's words, calls its Python function, and prints the result."""
