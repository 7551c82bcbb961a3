"""The peers' side of each comparison. These modules run in the peers' own environments."""
