"""Files to a stored corpus: readers, drafts and labels."""
