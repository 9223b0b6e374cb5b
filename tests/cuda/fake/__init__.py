"""A stand-in for the NVIDIA driver that runs the real compiler's PTX on the CPU.

`pytest -p tests.cuda.fake.plugin` installs it for a whole process, as two GPUs.
"""
