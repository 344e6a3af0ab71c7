from ferrule.quarantine import translate_or_quarantine

__all__ = ["translate_or_quarantine"]
