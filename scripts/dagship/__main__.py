from dagship.cli.app import main

main()
