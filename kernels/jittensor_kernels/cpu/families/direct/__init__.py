"""Direct: a move so small that blocking it would take longer than walking its loops as they are."""
