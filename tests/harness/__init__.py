"""What the suites share: brokers, processes, installation, and ways to see what a broker holds."""
