---
argument_specs:
  main:
    short_description: Open TCP ports in whichever firewall filters
    description: Knows firewalld, ufw, nftables and iptables. It never turns one on or off.
    options:
      htcondor_firewall_ports:
        type: list
        elements: int
        default: [9618]
        description: The ports to open. Any other port that this role opened before is closed.
