"""Call records: what was said in a call, and what its agent was told."""
