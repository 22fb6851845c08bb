"""A drawn corpus whose true faces, hands and mattes are known."""
