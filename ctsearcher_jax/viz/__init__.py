"""Heatmaps, figures and the pages that hold them. Every page is one file that opens offline."""
