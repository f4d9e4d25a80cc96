"""The kinds of work that the window waits for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Activity:
    caption: str
    failure: str
    """The title of its error message."""


LOADING = Activity("Reading the model", "Cannot open the model")
PREPARING = Activity("Preparing the lanes", "Cannot run the model")
STEPPING = Activity("Stepping", "The step failed")
RUNNING = Activity("Running", "The run failed")
EDITING = Activity("Recomputing", "Cannot edit the tensor")
BLAMING = Activity("Finding the blame", "Cannot find the blame")
PROFILING = Activity("Profiling", "Cannot profile the model")
FIXING = Activity("Finding a fix", "Cannot write a fix")
EXTRACTING = Activity("Writing the reproducer", "Cannot write the reproducer")
RECORDING = Activity("Saving the recording", "Cannot save the recording")
REPORTING = Activity("Writing the report", "Cannot write the report")
TRACING = Activity("Writing the trace", "Cannot write the trace")
