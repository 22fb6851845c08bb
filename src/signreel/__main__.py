"""`python -m signreel` runs the command line."""

from signreel.cli.main import run

run()
