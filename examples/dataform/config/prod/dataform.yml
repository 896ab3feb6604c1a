project: example-library-prod
