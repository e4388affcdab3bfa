"""Large JSON files, parsed and rewritten a chunk at a time."""
