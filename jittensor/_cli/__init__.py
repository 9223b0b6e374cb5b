"""The command line, and the benchmark that it shares with asv."""
