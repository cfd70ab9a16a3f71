"""The typed view of a run file."""

from hmwave.study.study import Study, Wave

__all__ = ["Study", "Wave"]
