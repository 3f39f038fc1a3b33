---
htcondor_firewall_ports: [9618]
htcondor_firewall_shortcuts: []
