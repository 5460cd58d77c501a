from batten.cli import main

main()
