"""Video viewings of an online course, from a simulator or from a platform's logs.

An import passes through these files in order:

1. importing.py opens the log files, and reports what became of every line.
2. log_formats.py parses each line into the `EventLog` of event_log.py.
3. viewings.py groups the events by learner and video, and finds each first answer.
4. replay.py turns the events of one viewing into the learner's clicks.
5. course.py computes the features of the clicks, and holds all viewings as arrays.
"""
