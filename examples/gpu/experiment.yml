# A job that asks for a GPU. Try: kiso-htcondor run gpu.sub --up
# Put in the addresses of your own machines, and install the GPU driver before `up`.
name: gpu

sites:
  - kind: ssh
    name: lab
    resources:
      machines:
        - {labels: [manager, submit], address: 10.71.0.11}
        - {labels: [gpu], address: 10.71.0.12}
        - {labels: [desktop], address: 10.71.0.13}

deployment:
  htcondor:
    - {kind: central-manager, labels: [manager]}
    - {kind: submit, labels: [submit]}
    - {kind: execute, labels: [gpu]}
    - {kind: execute, labels: [desktop], gpus: false}  # its GPU drives a screen
