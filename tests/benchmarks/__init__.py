"""Measurements of speed and size. They print figures, and fail only on a wrong result."""
