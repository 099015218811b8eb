"""Grid worlds: Gymnasium's FrozenLake and Taxi, and four families of MiniGrid."""
