"""Look for what is wrong in sets: copies of the same footage, wrong labels, and signers who have no name."""
