# Only other compiled modules can call this one.
