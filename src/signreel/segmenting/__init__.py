"""Find the spans of a recording in which one person signs."""
