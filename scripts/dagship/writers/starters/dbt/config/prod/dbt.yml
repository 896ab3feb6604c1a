target: prod
