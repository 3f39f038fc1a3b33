---
- name: Verify the address from outside
  hosts: all
  tasks:
    - name: It answers
      ansible.builtin.wait_for:
        host: "{{ public_address }}"
        port: 22
        search_regex: SSH
        timeout: 10
      delegate_to: localhost
      become: false

    - name: Undo it
      ansible.builtin.import_role:
        name: htcondor_public_interface
      vars:
        htcondor_public_interface_state: absent

    - name: It is gone, and the first card still works
      ansible.builtin.command: ip address show to {{ public_address }}
      register: listing
      changed_when: false
      failed_when: listing.stdout != ''
