"""Reading and writing: the formats, joining two files, and cpb's own files."""
