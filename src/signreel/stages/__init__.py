"""What is done to a clip, with one module for each stage. Children import this, and never Beam."""
