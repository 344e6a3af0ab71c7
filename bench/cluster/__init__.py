"""Control planes side by side, on one API server."""
