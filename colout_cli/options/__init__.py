"""What a user can ask for. Each option is declared once, for the command line and for Python.

Nothing here imports numpy, so that `--help` is quick.
"""
