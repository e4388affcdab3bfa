"""The HTML report. It draws result values, and computes no statistics of its own."""
