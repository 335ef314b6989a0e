"""The memory middleware and the recorder. Nothing here imports the rest of Threadglass."""
