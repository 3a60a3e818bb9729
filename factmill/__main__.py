from factmill.cli.main import main

main()
