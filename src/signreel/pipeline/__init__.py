"""This package has a module for each command, and the modules that check, plan and carry out a run."""
