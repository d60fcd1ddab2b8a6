"""A CSV, text, JSON or `.mat` file becomes one `Table` of text cells."""
