"""The delta ADS server: what each proxy should have, and the order in which it gets it."""
