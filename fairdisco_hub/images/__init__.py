"""One picture: decoding, framing, augmenting, hashing and the pixel cache."""
