method: oauth
project: "{{ env_var('GCP_PROJECT') }}"
dataset: bike_hire
location: EU
threads: 4
