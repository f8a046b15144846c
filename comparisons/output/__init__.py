"""What a command leaves in its output folder: the report, the record, figures and draws."""
