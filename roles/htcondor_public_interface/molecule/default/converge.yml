---
- name: Give eth1 the host variable `public_address`, in a /24 whose router is .1
  hosts: all
  pre_tasks:
    - name: Read the card's hardware address
      ansible.builtin.slurp:
        src: /sys/class/net/eth1/address
      register: mac
  roles:
    - role: htcondor_public_interface
      htcondor_public_interface_mac: "{{ mac.content | b64decode | trim }}"
      htcondor_public_interface_address: "{{ public_address }}"
      htcondor_public_interface_prefix_length: 24
      htcondor_public_interface_gateway: "{{ public_address | regex_replace('[0-9]+$', '1') }}"
