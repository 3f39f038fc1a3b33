---
argument_specs:
  main:
    short_description: Put a public IPv4 address on a second network card
    description:
      - Traffic from the address leaves by this card, and everything else keeps its routes, so SSH
        on the management card survives. A node with no IPv4 default route gets this card's.
      - A systemd unit restores the address at boot. Needs root and iproute2.
    options:
      htcondor_public_interface_state:
        description: With C(absent), undo everything. No other variable is needed then.
        type: str
        choices: [present, absent]
        default: present
      htcondor_public_interface_mac:
        description: The card's hardware address.
        type: str
      htcondor_public_interface_address:
        description: The public IPv4 address.
        type: str
      htcondor_public_interface_prefix_length:
        description: The prefix length of the address's subnet.
        type: int
      htcondor_public_interface_gateway:
        description: The router of that subnet.
        type: str
