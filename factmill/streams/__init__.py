"""The topology, and the two engines that run it."""
