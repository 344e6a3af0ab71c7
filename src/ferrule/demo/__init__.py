"""`ferrule demo`: a working example, its servers, and a tour of it."""
