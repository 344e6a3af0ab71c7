"""The resources that guards need beside their routes."""
