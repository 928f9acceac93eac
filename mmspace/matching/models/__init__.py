"""The classes of maps, and the network that holds one."""
