---
htcondor_firewall_ports: [9618]
