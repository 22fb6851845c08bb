"""This package has a module for each command, and those that guard, plan and carry out a run."""
