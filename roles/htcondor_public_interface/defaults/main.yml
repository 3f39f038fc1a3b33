---
htcondor_public_interface_state: present
