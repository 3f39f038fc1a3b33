---
- name: Configure HTCondor
  hosts: all
  roles:
    - role: htcondor_configure
      htcondor_configure_files:
        10-first: "GREETING = first\n"
        20-second: "GREETING = $(GREETING) and second\n"
      htcondor_configure_signing_key: "{{ 'a key for this scenario only' | b64encode }}"
      htcondor_configure_token: token-of-the-daemons
      htcondor_configure_user_token: token-of-the-users
