"""What is known of each operator without running it: its kind, its cost, and what each element of its result reads."""
