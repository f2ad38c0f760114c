"""The driver: the process that runs a study's scheduler, and gives its jobs to Ray Tune.

It is a separate process because Ray needs a private HOME and environment variables set before its import,
installs signal handlers, and logs freely. None of that belongs in the program that called `jttm.run`.
"""
