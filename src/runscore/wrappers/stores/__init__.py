"""The compiled state of the wrappers. Each store only assigns slots and weights."""
