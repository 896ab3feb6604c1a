version: 2
updates:
  - package-ecosystem: pip
    directory: /
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    groups:
      python: {patterns: ["*"]}
  - package-ecosystem: github-actions
    directories: [/, /ci/github/*]
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    groups:
      actions: {patterns: ["*"]}
  - package-ecosystem: docker
    directories: [/images/*]
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
