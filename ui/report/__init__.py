"""The report: a thread or a workshop as one HTML file, drawn by the pages' own code."""
