"""One run, from its request to its receipt. Every call that it makes goes through the gateway as its caller."""
