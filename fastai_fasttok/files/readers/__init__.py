"""Reads users' files as blocks of rows. Start with `formats.find_parts`."""
