"""Reading call records, live and sealed, from the partitions that hold them."""
