"""Reading a pickle without running it.

`screening` refuses what would exhaust Python's unpickler. `stand_ins` then loads the pickle into
objects that only record what they are given, and `builder` makes a tree of them.
"""
