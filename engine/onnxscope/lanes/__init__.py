"""What a lane can be, how one is opened, and how it works through a model. Only this package knows their names."""
