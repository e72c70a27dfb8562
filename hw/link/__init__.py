"""The board's end of the host link (docs/link.md), and the self-test behind it."""
