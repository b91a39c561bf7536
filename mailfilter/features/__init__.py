"""From an extract to hashed features and named signals."""
