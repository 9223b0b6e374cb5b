"""Turns moves into jobs, anew at every call. `rules` picks a family, whose module does the rest.

A family's scheduler is compiled and loaded when it is first needed. It is a function

    scheduler(work, move, traffic, found) -> Job

of a simplified move. Families that suit only some moves also have a `finder(work, move)`, which
returns a `Proposal` or 0; the rules hand the best one back as `found`.
"""
