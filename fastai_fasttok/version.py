__version__ = "0.2.0"
# Part of every cached result's key. Raise it with any change that corrects a token.
TOKEN_REVISION = 5
