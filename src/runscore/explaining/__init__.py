"""What changed, when and where: explanations from states and from rows."""
