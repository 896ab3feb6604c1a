method: oauth
dataset: @project@
location: EU
threads: 4
