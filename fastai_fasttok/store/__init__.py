"""The stored formats and the keys of the cache, on plain arrays."""
