"""The contents and the layout of a report's HTML page. figures/ draws its figures."""
