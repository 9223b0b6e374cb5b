"""Direct: a move so small that blocking it would take longer than walking its loops as they are.

The longest short loop becomes the inner one, and the others count down like an odometer. There is
no table and no scheduler, so one job serves any number of unlike moves.

It takes only plain copies of up to 128 KiB, and runs each on one thread.
"""
