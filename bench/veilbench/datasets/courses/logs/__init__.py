"""From the logs of a course platform to viewings."""
