project: example-library-dev
