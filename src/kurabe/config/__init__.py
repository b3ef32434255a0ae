"""Options and experiment files, and turning the names in them into objects."""
