"""One element at a time: what it was computed from, where its error was born, and what it saw of the input."""
