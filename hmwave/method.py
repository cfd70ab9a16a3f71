"""The version of the statistics that turn runs into a region."""

# Raise it with any change to a fit's classes, or to what they compute. A run file's fits of
# another version are then made again from its runs. Files of format 1 count as version 0.
METHOD = 2
