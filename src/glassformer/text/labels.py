"""Readable labels for tokens, even where a character is split over several of them."""

from collections.abc import Sequence


def label_pieces(pieces: Sequence[bytes]) -> list[str]:
    """One label for each token's bytes: "苹 1/3" for a third of 苹, "<0xE8>" for a byte of no character."""
    owners = [token for token, piece in enumerate(pieces) for _ in piece]  # the token of each byte
    labels = [""] * len(pieces)
    ends_in_fraction = [False] * len(pieces)
    start = 0
    for character in b"".join(pieces).decode("utf-8", "surrogateescape"):
        raw = character.encode("utf-8", "surrogateescape")
        tokens = sorted(set(owners[start : start + len(raw)]))
        start += len(raw)
        if len(raw) == 1 and raw[0] >= 0x80:
            character = f"<0x{raw[0]:02X}>"
        for part, token in enumerate(tokens, start=1):
            labels[token] += " " * ends_in_fraction[token] + character
            ends_in_fraction[token] = len(tokens) > 1
            if len(tokens) > 1:
                labels[token] += f" {part}/{len(tokens)}"
    return labels
