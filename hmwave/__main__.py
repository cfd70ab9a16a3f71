from hmwave.cli import main

main()
