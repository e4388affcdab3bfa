"""Results as tables and paragraphs, which the terminal, Markdown, CSV and the report render."""
