"""The typed view of a run file."""

from hmwave.study.study import Study, Wave, runs_folder

__all__ = ["Study", "Wave", "runs_folder"]
