"""Times with their zones and calendars, and the forms in which they are written."""
