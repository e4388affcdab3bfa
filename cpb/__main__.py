from cpb.cli.main import main

main()
