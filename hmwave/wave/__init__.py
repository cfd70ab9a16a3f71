"""The steps of a wave, and the commands that change a study."""
