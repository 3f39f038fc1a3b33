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
      htcondor_firewall_shortcuts:
        type: list
        elements: dict
        default: []
        description: >-
          Send this node's own connections to a public address straight to the private one behind
          it, for routers that do not loop them back. Needs nft.
        options:
          public: {type: str, required: true, description: The public IPv4 address.}
          private: {type: str, required: true, description: The private IPv4 address.}
          port: {type: int, required: true, description: The TCP port.}
