"""A run saved to a file, to be stepped through without the model or the device. docs/sharing.md has the format."""
