"""Ground models: level, from an elevation file, or estimated in flight."""
