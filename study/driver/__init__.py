"""The driver: the process that plans a study's trainings and hands them to Ray Tune.

It is a process of its own because Ray needs a private HOME and switches set before its import, installs signal
handlers, and logs freely. None of that belongs in the program that called `jttm.run`.
"""
