"""Reading users' files: formats, headers, columns, and holding some data out."""
