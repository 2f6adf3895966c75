"""Cases for a pair of brokers that enforce ACLs."""
