from jaxreg.cli import main

main()
