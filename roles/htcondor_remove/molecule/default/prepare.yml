---
- name: Deploy over a file of the administrator's
  hosts: all
  pre_tasks:
    - name: Install HTCondor
      ansible.builtin.import_role:
        name: htcondor_install

    - name: Write the administrator's file
      ansible.builtin.copy:
        dest: /etc/condor/config.d/50-site
        content: "OWNER = administrator\n"
        mode: "0644"
  roles:
    - role: htcondor_configure
      htcondor_configure_files:
        10-pool: "DAEMON_LIST = MASTER, SCHEDD\nOWNER = pool\n"
      htcondor_configure_signing_key: "{{ 'a key for this scenario only' | b64encode }}"
      htcondor_configure_token: token-of-the-daemons
      htcondor_configure_user_token: token-of-the-users
      htcondor_configure_set_aside: [/etc/condor/config.d/50-site]
  tasks:
    - name: There is a job account to remove
      ansible.builtin.getent:
        database: passwd
        key: condor-probe
