"""Reads a 16-bit WAV file into a row of float32 for each channel, checked and timed against NumPy.

The file is generated: stereo noise at 48 kHz.
"""

import argparse
import tempfile
import wave
from pathlib import Path

import numpy as np
from timing import compare

import jittensor as jt

RATE, FULL_SCALE = 48_000, 2.0**-15


def write_noise(path, seconds):
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).bytes(4 * round(RATE * seconds)))


def samples(path):
    """Return the samples as the file holds them: (frame, channel)."""
    with wave.open(str(path)) as file:
        data = file.readframes(file.getnframes())
        return np.frombuffer(data, np.int16).reshape(-1, file.getnchannels())


def with_jittensor(path):
    return jt.permute(samples(path), (1, 0), dtype="float32", scale=FULL_SCALE)


def with_numpy(path):
    planes = samples(path).T.astype(np.float32, order="C")
    planes *= FULL_SCALE
    return planes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=180, help="the recording's length")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "noise.wav")
        write_noise(path, seconds)
        compare("WAV to planar floats", lambda: with_jittensor(path), lambda: with_numpy(path))


if __name__ == "__main__":
    main()
