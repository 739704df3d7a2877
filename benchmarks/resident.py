"""A process's memory, as Linux reports it."""

from pathlib import Path


def megabytes(*fields: str, process: int | str = "self") -> float:
    """The sum of fields such as RssAnon, VmRSS and VmHWM, the peak."""
    lines = Path(f"/proc/{process}/status").read_text(encoding="utf-8").splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(fields)) * 1024 / 1e6
