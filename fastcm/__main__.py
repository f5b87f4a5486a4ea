from fastcm.cli import main

main()
