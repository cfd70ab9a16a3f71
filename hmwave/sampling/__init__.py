"""The NROY region: its membership test, its volume, and the sampler that posteriors share."""
