"""The Setup tab, and the forms in it."""
