---
- name: Configure HTCondor
  htcondor_configure:
    files: "{{ htcondor_configure_files }}"
    signing_key: "{{ htcondor_configure_signing_key }}"
    own_keys: "{{ htcondor_configure_own_keys }}"
    short_names: "{{ htcondor_configure_short_names }}"
    token: "{{ htcondor_configure_token }}"
    user_token: "{{ htcondor_configure_user_token }}"
    takes: "{{ htcondor_configure_takes }}"
    set_aside: "{{ htcondor_configure_set_aside }}"
    discard: "{{ htcondor_configure_discard }}"
    records: "{{ htcondor_configure_records }}"
  register: htcondor_configure_result
