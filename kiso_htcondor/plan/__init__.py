"""From the file and the observations to each node's wanted state. Pure: no node, no clock."""
