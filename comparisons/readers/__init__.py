"""Reading draws and data from files."""
