"""The status of the policies that put guards on routes."""
