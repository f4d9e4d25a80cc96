"""The run as the GUI thread has it, and the requests that the worker answers. No widgets."""
