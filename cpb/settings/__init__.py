"""Every setting, in small groups, and how flags and config files become settings."""
