"""Reports on runs: one HTML page, and each figure as PNG and PDF."""
