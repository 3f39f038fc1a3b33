---
- name: Verify the configuration
  hosts: all
  tasks:
    - name: Offer a file that HTCondor cannot parse
      block:
        - name: Configure
          ansible.builtin.import_role:
            name: htcondor_configure
          vars:
            htcondor_configure_files:
              10-first: "GREETING = replaced\nthis is no setting\n"
      rescue:
        - name: Keep the refusal
          ansible.builtin.set_fact:
            rejected: "{{ ansible_failed_result.data }}"

    - name: The refusal names the line
      ansible.builtin.assert:
        that: rejected.file is search('10-first') and rejected.line == 2

    - name: HTCondor still reads the earlier files, in order
      ansible.builtin.command: condor_config_val GREETING
      register: greeting
      changed_when: false
      failed_when: greeting.stdout != 'first and second'

    - name: Only root can read the secrets
      ansible.builtin.stat:
        path: /etc/condor/{{ item }}/kiso-htcondor
      loop: [passwords.d, tokens.d]
      register: secret
      failed_when: secret.stat.mode != '0600' or secret.stat.uid != 0

    - name: The login user has the users' token
      ansible.builtin.slurp:
        src: ~/.condor/tokens.d/kiso-htcondor
      become: false
      register: token
      failed_when: token.content | b64decode | trim != 'token-of-the-users'
