"""The path of every call: `call` finds a `job`, whose moves `binding` makes, and runs it."""
