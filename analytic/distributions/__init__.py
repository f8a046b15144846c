"""Exactly known distributions of named arrays."""
