"""A table of coloured cells, which is how a lens and a patching result are drawn."""

from dataclasses import dataclass
from html import escape

import numpy as np

_ABOVE, _BELOW = np.array([0x6B, 0x46, 0xC1]), np.array([0xA8, 0x4A, 0x00])  # the page's purple and orange


@dataclass(frozen=True)
class Grid:
    title: str
    note: str
    rows: list[str]
    columns: list[str]
    cells: list[list[str]]
    strengths: np.ndarray  # [rows, columns], from -1 to 1

    @property
    def backgrounds(self) -> np.ndarray:
        """[rows, columns, 3]: red, green and blue, from 0 to 255."""
        strengths = np.nan_to_num(self.strengths)[..., None]
        return (255 + abs(strengths) * (np.where(strengths < 0, _BELOW, _ABOVE) - 255)).round().astype(np.uint8)

    def ink(self, row: int, column: int) -> str:
        return "white" if abs(self.strengths[row, column]) > 0.7 else "black"

    def html(self) -> str:
        def cell(tag: str, text: str, style: str = "") -> str:
            return (
                f'<{tag} style="padding: 4px 8px; text-align: center; white-space: pre; {style}">{escape(text)}</{tag}>'
            )

        lines = ["".join(cell("th", label) for label in ("", *self.columns))]
        for row, (label, colours) in enumerate(zip(self.rows, self.backgrounds, strict=True)):
            styles = (f"background: #{bytes(one).hex()}; color: {self.ink(row, at)}" for at, one in enumerate(colours))
            lines.append(cell("th", label) + "".join(map(cell, ["td"] * len(colours), self.cells[row], styles)))
        return (
            f'<div style="font: 14px system-ui, sans-serif; overflow-x: auto"><p><b>{escape(self.title)}</b><br>'
            f"{escape(self.note)}</p><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table></div>"
        )

    def page(self, language: str) -> str:
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        return f'<!doctype html><html lang="{language}">{head}<title>{escape(self.title)}</title>{self.html()}</html>'
