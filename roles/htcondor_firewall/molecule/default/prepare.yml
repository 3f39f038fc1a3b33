---
- name: Let in only SSH, with the firewall that the host variable `firewall` names
  hosts: all
  vars:
    commands:
      nftables: >-
        nft 'add table inet site;
        add chain inet site input { type filter hook input priority 0; policy drop; };
        add rule inet site input ct state established,related accept;
        add rule inet site input iif lo accept;
        add rule inet site input tcp dport 22 accept'
      ufw: sh -c 'ufw allow 22/tcp && ufw --force enable'
      firewalld: systemctl start firewalld
  tasks:
    - name: Install the firewall
      ansible.builtin.apt:
        name: "{{ firewall }}"
        update_cache: true

    - name: Turn it on
      ansible.builtin.command: "{{ commands[firewall] }}"
      changed_when: true

    - name: Listen on HTCondor's port and on another
      ansible.builtin.command: systemd-run python3 -m http.server --directory /srv {{ item }}
      loop: [9618, 9619]
      changed_when: true

    - name: Wait for both
      ansible.builtin.wait_for:
        port: "{{ item }}"
        timeout: 30
      loop: [9618, 9619]
