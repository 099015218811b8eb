"""What the interpreter knows of a lane's values, and the control flow that it emits for them."""
