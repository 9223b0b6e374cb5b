"""Arrays in files and datasets: the memory limit, and copies that stream within it.

Each side of such a copy is a `Store`, which reads or writes boxes of the result's shape. The
planner cuts the copy into blocks that suit both, in one pass or two, and `stream` runs them.
"""
