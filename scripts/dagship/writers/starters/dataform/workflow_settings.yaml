dataformCoreVersion: 3.0.62
defaultProject: your-project
defaultLocation: EU
defaultDataset: @project@
defaultAssertionDataset: @project@_assertions
