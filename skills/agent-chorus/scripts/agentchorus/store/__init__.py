"""Files and locks: where discussions live, how they change, and who is waiting on them."""
