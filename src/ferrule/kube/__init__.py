"""The cluster as a source of objects, and all that Ferrule writes back to it."""
