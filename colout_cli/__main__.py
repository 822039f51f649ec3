from colout_cli.cli.main import main

main()
