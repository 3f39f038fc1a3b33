"""The commands, as the command line and the Kiso plugin both run them."""
