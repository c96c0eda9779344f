"""What a strategy is, read from its files alone. Nothing here runs its code or needs a gateway."""
