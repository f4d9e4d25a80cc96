"""Whether the outputs agree, what their error means, and how much was really checked."""
