"""What a traced step records of its nodes, and why each ran as it did."""
