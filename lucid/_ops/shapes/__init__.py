"""Views, splits and joins."""
