"""What each part of the page shows and says, as plain values for the template of its name."""
