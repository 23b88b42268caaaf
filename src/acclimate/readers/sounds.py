"""Decoding sounds of any rate, length and number of channels."""

import io
from fractions import Fraction

import numpy as np

from acclimate.readers.data import MediaFiles
from acclimate.runtime.errors import InputError

MAX_SECONDS = 600


def decode(sounds: MediaFiles, row: int, rate: int, expected: bytes | None = None) -> np.ndarray:
    """Mono float32 at `rate` samples a second. `expected` is the digest that the file must have."""
    import soundfile
    from scipy.signal import resample_poly

    path = sounds.paths[row]
    try:
        with soundfile.SoundFile(io.BytesIO(sounds.read(row, expected))) as file:
            if file.frames > MAX_SECONDS * file.samplerate:
                raise InputError(f"{path} is longer than the limit of {MAX_SECONDS // 60} minutes. Cut it into clips.")
            samples, own_rate = file.read(dtype="float32", always_2d=True).mean(1), file.samplerate
    except soundfile.LibsndfileError as error:
        raise InputError(f"Cannot decode {path}: {error.error_string} Replace or remove it.") from error
    if not len(samples):
        raise InputError(f"{path} holds no sound. Replace or remove it.")
    ratio = Fraction(rate, own_rate).limit_denominator(1000)
    return np.asarray(resample_poly(np.nan_to_num(samples), ratio.numerator, ratio.denominator), np.float32)
