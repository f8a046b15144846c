"""The one renderer of a Result: `tables` builds plain data, and the others write it out."""
