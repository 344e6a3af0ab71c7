"""How each control plane is started, and the bootstrap of an Envoy that it configures.

They take turns under one controller name, so each replaces the other's status and all read
objects of the same size.
"""
