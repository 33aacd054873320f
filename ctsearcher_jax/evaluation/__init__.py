"""From scanpaths to a table fit to publish: reference rows, scoring, statistics and formatting."""
