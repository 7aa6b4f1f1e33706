"""What is installed in this Python, and whether it works."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Distribution:
    """One package as pip or conda knows it."""

    name: str
    version: str
    folder: str
    from_conda: bool = False


@dataclass(frozen=True)
class Trial:
    """One thing that training needs, tried in a fresh process."""

    # The package that it exercises, and the statement that was run.
    package: str
    statement: str
    installed: bool = True
    error: str = ''
    version: str = ''
    location: str = ''


@dataclass(frozen=True)
class InstallFacts:
    """None means that it could not be found out."""

    distributions: tuple[Distribution, ...] | None = None
    trials: tuple[Trial, ...] | None = None
