---
- name: Install or remove the packages
  htcondor_install:
    state: "{{ htcondor_install_state }}"
    source: "{{ htcondor_install_source }}"
    channel: "{{ htcondor_install_channel }}"
    releases: "{{ htcondor_install_releases }}"
    avoided_releases: "{{ htcondor_install_avoided_releases }}"
    build: "{{ htcondor_install_build }}"
    pegasus_source: "{{ htcondor_install_pegasus_source }}"
    docker_source: "{{ htcondor_install_docker_source }}"
    packages: "{{ htcondor_install_packages }}"
    optional_packages: "{{ htcondor_install_optional_packages }}"
    services: "{{ htcondor_install_services }}"
