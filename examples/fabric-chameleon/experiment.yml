# One pool on FABRIC and Chameleon. Only the manager gets a public address.
#
#   kiso-htcondor up --local     rehearse it, with no credentials
#   kiso up                      reserve the machines and form the pool
#   kiso-htcondor down           release the address, then `kiso down`
name: fabric-chameleon

sites:
  - kind: fabric
    rc_file: secrets/fabric_rc
    name_prefix: fabric-chameleon
    walltime: "04:00:00"
    site: UCSD
    image: default_rocky_9
    resources:
      machines:
        - labels: [manager]
          flavour: big
          number: 1
        - labels: [fabric-workers]
          flavour: big
          number: 1
      networks:
        - labels: [v4]
          kind: FABNetv4
          site: UCSD

  - kind: chameleon
    rc_file: secrets/chameleon-openrc.sh
    lease_name: fabric-chameleon
    walltime: "04:00:00"
    key_name: my-key
    image: CC-Ubuntu24.04
    resources:
      machines:
        - labels: [chameleon-workers]
          flavour: compute_zen3
          number: 1
      networks: [sharednet1]

deployment:
  htcondor:
    - kind: central-manager
      labels: [manager]
    - kind: submit
      labels: [manager]
    - kind: execute
      labels: [fabric-workers, chameleon-workers]

experiments:
  - kind: shell
    name: list-the-slots
    scripts:
      - labels: [manager]
        script: condor_status
