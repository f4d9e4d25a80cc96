"""Why a node's result differs between the lanes: one cause a file. Each is a function that gives words, or None."""
