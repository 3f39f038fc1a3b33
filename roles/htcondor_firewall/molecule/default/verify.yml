---
- name: Verify the firewall from outside
  hosts: all
  tasks:
    - name: Only HTCondor's port has opened
      ansible.builtin.wait_for: &from_outside
        host: "{{ ansible_host }}"
        port: "{{ item.port }}"
        state: "{{ item.state }}"
        connect_timeout: 1
        timeout: 10
      loop:
        - {port: 9618, state: started}
        - {port: 9619, state: stopped}
      delegate_to: localhost
      become: false

    - name: Move to the other port
      ansible.builtin.import_role:
        name: htcondor_firewall
      vars:
        htcondor_firewall_ports: [9619]

    - name: The first has closed again
      ansible.builtin.wait_for: *from_outside
      loop:
        - {port: 9619, state: started}
        - {port: 9618, state: stopped}
      delegate_to: localhost
      become: false
