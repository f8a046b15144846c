"""The statistics behind a verdict, on plain arrays."""
