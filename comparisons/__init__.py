"""Decides whether draws and fits agree with exact answers, and reports it."""
