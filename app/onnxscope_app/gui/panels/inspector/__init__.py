"""What is known of the selected node: its details, its specification and the GLSL that ran."""
