"""Grades handed-in notebooks: finds them, takes their `%%cuda` cells, checks those in workers, and reports."""
