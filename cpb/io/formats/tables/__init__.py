"""CSV, Parquet and data frames: tables with a row for each box."""
