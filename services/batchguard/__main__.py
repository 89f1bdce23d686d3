from batchguard.cli import main

main()
