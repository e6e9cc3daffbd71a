"""The oracle for calls: see docs/reference/call-oracle.md. A family imports what it needs from here."""

from .case import OUT, Buffer, Case, family
from .numbers import BF16, C16BF, C16F, DATA_TYPES, decode, encode

__all__ = ["BF16", "C16BF", "C16F", "DATA_TYPES", "OUT", "Buffer", "Case", "decode", "encode", "family"]
