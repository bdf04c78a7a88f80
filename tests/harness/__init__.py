"""What the Python tests share. Each folder beside this one runs in the environment of the same name."""
