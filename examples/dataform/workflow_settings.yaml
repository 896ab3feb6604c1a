dataformCoreVersion: 3.0.62
defaultProject: example-library
defaultLocation: EU
defaultDataset: vault
defaultAssertionDataset: vault_assertions
vars:
  recordSource: lending_desk
